"""Neighbourhood formation on friend sets: Wong and Marbach's rules, extensions and Vicinity."""

PROTOCOLS = {
    "friends": "peers.friends.settings:FriendsSettings",
    "vicinity": "peers.friends.vicinity:VicinitySettings",
}
ATTACKS = {
    "random": "peers.attacks.friends.oblivious:RandomSetSettings",
    "empty": "peers.attacks.friends.oblivious:EmptySettings",
    "everyone": "peers.attacks.friends.oblivious:EveryoneSettings",
    "mirror": "peers.attacks.friends.mirror:MirrorSettings",
    "collude": "peers.attacks.friends.mirror:ColludeSettings",
    "shift": "peers.attacks.friends.forgery:ShiftSettings",
    "lure": "peers.attacks.friends.forgery:LureSettings",
    "sybil": "peers.attacks.friends.sybil:SybilSettings",
    "independent-sybil": "peers.attacks.friends.sybil:IndependentSybilSettings",
    "boundary-swap": "peers.attacks.friends.boundary_swap:BoundarySwapSettings",
}
