"""Targets, training, existing models, refits and metrics."""
