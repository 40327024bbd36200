"""Byzantine behaviours. Those registered here apply to every protocol."""

ATTACKS = {
    "silent": "peers.attacks.generic.silent:SilentSettings",
    "malformed": "peers.attacks.generic.malformed:MalformedSettings",
}
