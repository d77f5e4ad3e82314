"""The papers' solvers, and the other baselines."""
