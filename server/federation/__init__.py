"""The users as the base station knows them."""
