"""Peer programs for worlds of 0/1 grades, in which users share a billboard."""

PROTOCOLS = {
    "vote": "peers.billboard.settings:VoteSettings",
    "algorithm-s": "peers.billboard.settings:AlgorithmSSettings",
    "algorithm-a": "peers.billboard.settings:AlgorithmASettings",
    "algorithm-e": "peers.billboard.settings:AlgorithmESettings",
    "small-radius": "peers.billboard.settings:SmallRadiusSettings",
    "large-radius": "peers.billboard.settings:LargeRadiusSettings",
    "calculate-preferences": "peers.billboard.settings:CalculatePreferencesSettings",
    "unguarded": "peers.billboard.settings:UnguardedSettings",
    "probe-all": "peers.billboard.settings:ProbeAllSettings",
    "anytime": "peers.billboard.settings:AnytimeSettings",
}

ATTACKS = {
    "bait-and-switch": "peers.attacks.billboard.bait_and_switch:BaitAndSwitchSettings",
    "flood": "peers.attacks.billboard.bait_and_switch:FloodSettings",
    "random": "peers.attacks.billboard.random_grades:RandomGradesSettings",
    "ambush": "peers.attacks.billboard.ambush:AmbushSettings",
    "decoy-ambush": "peers.attacks.billboard.decoy_ambush:DecoyAmbushSettings",
}
