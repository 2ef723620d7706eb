"""One set of policies against another: a price against its peers, group against group, and period against period."""

PRICE_KINDS = ("rate_on_line", "premium")  # the targets that are prices charged, and not claims
