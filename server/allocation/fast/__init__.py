"""airfed's own solvers."""
