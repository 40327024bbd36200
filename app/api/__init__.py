"""The functions behind `whofriends.run` and `whofriends.sweep`."""
