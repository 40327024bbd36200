"""Message topics of the friends protocols. The attacks falsify the same topics."""

# Published values
FRIENDS = "friends"  # S_u
NAMED_BY = "named-by"  # the in-neighbours: every v with u in S_v
SIZE = "size"  # |S_u|
LINKS = "links"  # FRIENDS and NAMED_BY in one sorted list, so mutual friends occur twice
RANKING = "ranking"  # the candidates of `sharp` and `robust`, nearest first
LEADS = "leads"  # the friends and in-neighbours that gossip has found so far
VIEW = "view"  # the peer-sampling view

# One-way messages
NAMED = "named"  # the receiver is in the sender's S_u
MET = "met"  # the same, during gossip
GOODBYE = "goodbye"  # the sender leaves gracefully

# Requests with a handler
SHUFFLE = "shuffle"  # Cyclon's [ids, ages]
VICINITY = "vicinity"  # the view entries most similar to the requester
