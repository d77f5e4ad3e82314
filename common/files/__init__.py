"""Reading the arrays of a user's file."""
