"""The steps of a refresh, each cached. Dagster calls them; they know nothing of it."""
