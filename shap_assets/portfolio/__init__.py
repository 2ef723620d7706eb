"""Reading and cleaning policies, peer groups, the drafted project file and the demo."""
