"""Estimators that need no gradients, and the bound."""
