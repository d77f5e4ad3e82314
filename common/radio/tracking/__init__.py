"""CSI that is learned from pilots alone. Nothing here can reach a true channel."""
