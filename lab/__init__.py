"""What a person drives: the command line and the engines."""
