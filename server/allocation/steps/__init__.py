"""The compiled steps that solvers are made of."""
