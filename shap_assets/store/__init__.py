"""The work folder, releases, history, and files written for the user."""
