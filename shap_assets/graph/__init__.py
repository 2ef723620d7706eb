"""The steps of a refresh, declared once in plan/, and how they are cached, checked and published."""
