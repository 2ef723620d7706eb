"""Turn rows of numbers into compact JSON inside DuckDB, which is many times quicker than doing so in Python."""

import json
from collections.abc import Iterable
from typing import Any


def packed(columns: Iterable[str], order: str) -> str:
    """An aggregate that gives a JSON list of rows, each a list of numbers with no nulls at its end."""
    rows = f"to_json(list([{', '.join(f'CAST({column} AS DOUBLE)' for column in columns)}] ORDER BY {order}))"
    return f"regexp_replace(replace({rows}, '.0,', ','), '(,null)+]', ']', 'g')"


def shown(column: str, decimals: int) -> str:
    """A figure to the digits that the page shows, and NULL where the row has too few policyholders."""
    return f"CASE WHEN NOT suppressed THEN round({column}, {decimals}) END"


def size(value: Any) -> int:
    """At least the bytes that a value takes on the page, where each character of markup is escaped in six."""
    text = json.dumps(value, separators=(",", ":"))
    return len(text) + 5 * sum(map(text.count, "<>&'"))


def joined(parts: dict[str, str]) -> str:
    """A JSON object of values that are JSON already."""
    return "{" + ",".join(f'"{name}":{text}' for name, text in parts.items()) + "}"
