"""Policies, claims and peer groups."""
