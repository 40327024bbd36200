"""The templates from which `whofriends new` creates a project."""
