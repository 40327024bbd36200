"""Collaborative filtering: peers select friends by their ratings, and predict from them."""

PROTOCOLS = {"friends": "peers.ratings.settings:RatingFriendsSettings"}
ATTACKS = {
    "push": "peers.attacks.ratings.shilling:PushSettings",
    "nuke": "peers.attacks.ratings.shilling:NukeSettings",
    "copy": "peers.attacks.ratings.shilling:CopySettings",
}
