"""What the base station and the devices both know."""
