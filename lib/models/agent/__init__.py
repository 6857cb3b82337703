"""A user's own agent as a model."""
