"""What training any PyTorch model needs."""
