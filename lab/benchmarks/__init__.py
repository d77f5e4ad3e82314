"""Timings beside their peers. Each module's `measure` gives the rows of one table."""
