"""What only a deployed device needs."""
