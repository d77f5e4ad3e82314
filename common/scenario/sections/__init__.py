"""The tables of a scenario: every key's default, its limits and the sentence on it."""
