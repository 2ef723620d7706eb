"""Importance, breakdowns, relativities and the tariff. The formulas are in sql/."""
