"""The task of channel estimation."""
