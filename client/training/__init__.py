"""How a device computes its update."""
