"""A user's device."""
