"""First steps: the demo, and the project file that `init` drafts."""
