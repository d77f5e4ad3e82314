"""FileLayout the arrays of a user's file."""
