"""Downlink channel estimation: channels, classical estimators and airfed's own."""
