"""How each kind of target, and its figures, are put into words."""

from typing import NamedTuple


class Terms(NamedTuple):
    rate: str  # what `actual` and `predicted` measure
    amount: str  # what a rate times the policy's limit or exposure is
    weight: str
    format: str  # of a rate


TERMS = {
    "rate_on_line": Terms("rate on line", "premium", "policies", ".3%"),
    "frequency": Terms("claim frequency", "claims", "exposure", ".2%"),
    "severity": Terms("average claim", "claim size", "claims", ",.0f"),
    "pure_premium": Terms("pure premium", "claim cost", "exposure", ",.2f"),
    "premium": Terms("premium", "premium", "policies", ",.2f"),  # a rate is an amount of money
    "risk_premium": Terms("risk premium", "claim cost", "exposure", ",.2f"),
}
NO_INTERVALS = {
    "own": "There are no intervals: they come from refitting, and this model was trained elsewhere.",
    "off": "There are no intervals, because refits is 0 in the project file.",
}


def why_no_intervals(model_params: dict) -> str:
    return NO_INTERVALS["own" if "path" in model_params else "off"]


def ordinal(number: int) -> str:
    return f"{number}{'th' if 10 <= number % 100 <= 20 else {1: 'st', 2: 'nd', 3: 'rd'}.get(number % 10, 'th')}"
