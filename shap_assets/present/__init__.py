"""Charts, the report, explanations and exports. All read only the published tables."""
