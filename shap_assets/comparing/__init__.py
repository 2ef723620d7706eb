"""One set of policies against another: a price against its peers, group against group, and period against period."""
