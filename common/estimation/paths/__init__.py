"""Finding a channel's propagation paths."""
