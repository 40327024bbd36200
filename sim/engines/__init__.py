"""The simulated engines: the default one, and the reference that verifies it."""
