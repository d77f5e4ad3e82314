"""The estimators that are trained."""
