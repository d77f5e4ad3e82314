"""What both ends of a deployment share: the credentials and the gRPC service."""
