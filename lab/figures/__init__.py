"""The results figures of the two papers, each with a check of what its paper says of it."""
