"""The users' downlink channels, with their pilots and labels."""
