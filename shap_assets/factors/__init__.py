"""Importance, breakdowns, relativities and curves, by peer group. The formulas are in sql/."""
