"""The Dagster layer. It declares nothing of its own: assets, edges, versions and checks come from `graph`."""
