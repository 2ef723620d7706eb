"""How each kind of target, and its figures, are put into words."""

import math
import re
from collections.abc import Iterable
from decimal import Decimal
from itertools import pairwise
from typing import NamedTuple
from urllib.parse import unquote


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


def rate_format(target: str, typical: float | None) -> str:
    """The target's format, with enough decimals for three digits of a typical rate, and no cents on thousands."""
    spec = TERMS[target].format
    shown = abs(typical or 1) * (100 if spec.endswith("%") else 1)
    decimals = 0 if shown >= 1000 else max(int(spec[-2]), 2 - math.floor(math.log10(shown)))
    return f"{spec[:-2]}{min(decimals, 9)}{spec[-1]}"


def spelt(numbers: Iterable[float], exact: bool = False) -> dict[float, str]:
    """Write one feature's values. Unless `exact`, if any is long they are all rounded, by little beside their gaps."""
    values = set(numbers)
    comma = "" if all(1700 <= value <= 2200 for value in values) else ","  # years have none
    short = exact or all(float(f"{value:.5g}") == value for value in values)

    def word(value: float, digits: int) -> str:
        text = repr(float(value)) if short else f"{value:.{digits + (1000 <= abs(value) < 10_000)}g}"
        return format(Decimal(text).normalize(), f"z{comma}f").replace("-", "−")

    for digits in range(3, 18):
        words = {value: word(value, digits) for value in values}
        read = {value: float(text.replace(",", "").replace("−", "-")) for value, text in words.items()}
        if all(abs(read[a] - a) + abs(read[b] - b) <= (b - a) / 10 for a, b in pairwise(sorted(values))):
            break
    return words


def band_words(low: float | None, high: float | None, words: dict[float, str], whole: bool = False) -> str:
    """Say low < x ≤ high, with the ends as `spelt` gives them. Small `whole` numbers, such as ages, are "18 to 20"."""
    if whole and all(abs(end) < 10_000 for end in words):
        ends = None if low is None else math.floor(low) + 1, None if high is None else math.floor(high)
        counts = spelt(end for end in ends if end is not None)
        first, last = (None if end is None else counts[end] for end in ends)
        if first and last:
            return first if first == last else f"{first} to {last}"
        if first or last:
            return f"{first} or over" if first else f"up to {last}"
    if low is None:
        return "any value" if high is None else f"up to {words[high]}"
    return f"over {words[low]}" + ("" if high is None else f" to {words[high]}")


def bounds_of(label: str) -> tuple[float | None, float | None] | None:
    """The ends of a label such as `(0, 5]`, or None if it is not a band."""
    band = re.fullmatch(r"\((?:-inf|(-?\d+\.?\d*)), (?:inf\)|(-?\d+\.?\d*)])", label)
    if not band:
        return None
    return float(band[1]) if band[1] else None, float(band[2]) if band[2] else None


def level_words(label: str, kind: str = "numeric", whole: bool = False) -> str:
    """A level as a reader would say it: `(0, 5]` is "over 0 to 5"."""
    if kind == "boolean":
        return {"true": "yes", "false": "no"}.get(label, label)
    bounds = bounds_of(label) if kind == "numeric" else None
    if not bounds:
        return label
    return band_words(*bounds, spelt(end for end in bounds if end is not None), whole)


def group_words(key: str) -> str:
    """A peer group's key as a reader would say it: `state=A%2C B` is "state: A, B"."""
    if "=" not in key:
        return {"all": "Whole book", "holdout": "Holdout"}.get(key, key)
    return "; ".join(unquote(part.replace("=", ": ", 1)) for part in key.split(","))


_TOKEN = re.compile(
    r"""'(?:[^']|'')*'|"(?:[^"]|"")*"|-?\d+(?:\.\d+)?|[<>!=]=|<>|(?:is not|is) null\b|not (?:in|between)\b|\w+|\S""",
    re.IGNORECASE,
)
_OPERATORS = {
    **{"=": "is", "==": "is", "<>": "is not", "!=": "is not", "<": "is under", ">": "is over"},
    **{"<=": "is at most", ">=": "is at least", "is null": "is missing", "is not null": "is given"},
    **{"in": "is one of", "not in": "is none of", "between": "is between", "not between": "is not between"},
    **{word: word for word in ("and", "or", "not", "true", "false", "(", ")", ",")},
}


def condition_words(condition: str, columns: Iterable[str]) -> str | None:
    """A simple SQL condition on some of `columns`, in English. None if it is anything more."""
    names, words = {name.casefold(): name for name in columns}, []
    for token in _TOKEN.findall(condition):
        inside = token[1:-1].replace(token[0] * 2, token[0]) if token[0] in "'\"" else token
        if token.casefold() in _OPERATORS:
            words.append(_OPERATORS[token.casefold()])
        elif re.fullmatch(r"-?\d+(\.\d+)?", token):
            words.extend(spelt([float(token)], exact=True).values())
        elif token[0] == "'":
            words.append(inside)
        elif inside.casefold() in names:
            words.append(names[inside.casefold()])
        else:
            return None
    return re.sub(r"(?<=\() | (?=[,)])", "", " ".join(words))
