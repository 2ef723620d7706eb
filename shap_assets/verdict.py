"""What a check finds."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Verdict:
    passed: bool
    value: float | None  # what it measured
    message: str
