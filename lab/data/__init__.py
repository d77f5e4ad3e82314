"""The commands' work on data files."""
