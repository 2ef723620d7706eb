"""The project file, validated: a module for each section."""
