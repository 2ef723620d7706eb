"""Every step of a refresh, declared once, by subject. `whole.py` puts them together.

`inputs.py` and `portfolio.py` import no model library, so a refresh with nothing to do stays quick.
"""
