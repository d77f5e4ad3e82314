"""The ways to run the ServerApp and the ClientApps on one machine."""
