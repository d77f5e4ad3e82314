"""The base station."""
