"""What the base station and the devices say to each other, and how Flower carries it."""
