"""Match the labels in the data to those that a team's own model was trained on.

Reading tidies labels, and so did whatever read the training data, each in its own way: `B` may have
been `B   `, `true` may have been `True`, and `02134` may have been 2134. A model must get its own spelling.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from decimal import Decimal
from typing import Any

from shap_assets.errors import UserError
from shap_assets.reading.values import MISSING_LEVEL, caseless, tidy

# What code makes of a missing value when it writes a column as text, and what people fill one with.
BLANK_SPELLINGS = (MISSING_LEVEL, "", "nan", "<NA>", "None")
FILLERS = ("missing", "unknown", "na", "n/a", "null", "none", "?", "-1", "-999")
MAX_PADDED_WIDTH, MAX_CODE_WIDTH = 64, 12

_NUMBER = re.compile(r"[+-]?\d+([.,]\d+)?")
_GROUPED = re.compile(r"[1-9]\d{0,2}(,\d{3})+")


def as_text(label: Any) -> str:
    """Write a model's label as reading would."""
    return re.sub(r"^(-?\d+)[.,]0{1,2}$", r"\1", tidy(str(label)))


def meaning(label: str) -> str | Decimal:
    """What stays the same when a label is read as a number or a flag."""
    text = {"true": "1", "false": "0"}.get(caseless(label), caseless(label))
    text = text.replace(",", "") if _GROUPED.fullmatch(text) else text
    return Decimal(text.replace(",", ".")) if _NUMBER.fullmatch(text) else text


def match(found: Collection[str], trained: Collection[Any], subject: str) -> dict[str, Any]:
    """Give each label of the data its label in training, if it has one: by text, or failing that by meaning."""
    by_text = _grouped(trained, lambda label: caseless(as_text(label)))
    for twins in by_text.values():
        if len(twins) > 1:
            raise UserError(f"{subject} has the labels {twins}, which are read as one: merge them and retrain")
    matched = {label: by_text.pop(caseless(label))[0] for label in found if caseless(label) in by_text}

    spare = _grouped((own[0] for own in by_text.values()), lambda label: meaning(as_text(label)))
    numbers = {meaning(as_text(label)): label for label in matched.values() if not isinstance(label, str)}
    for key, ours in _grouped((label for label in found if label not in matched), meaning).items():
        if key in numbers:
            raise UserError(f"{subject} knows {numbers[key]!r}, which the data also writes as {ours}: write it one way")
        if key in spare and len(ours) + len(spare[key]) > 2:
            raise UserError(f"{subject} knows {spare[key]}, but the data has {ours}: use the same labels")
        if key in spare:
            matched[ours[0]] = spare[key][0]
    return matched


def spellings(label: str) -> Iterator[str]:
    """The ways in which a label is likely to have been written before it was tidied."""
    cases = {label, label.lower(), label.upper(), label.title(), label.capitalize()}
    number = meaning(label)
    if isinstance(number, Decimal):
        cases |= {str(float(number)), f"{number:.2f}", f"{number.normalize():f}", f"{number:,}"}
        cases |= {f"{number:0{width}}" for width in range(1, MAX_CODE_WIDTH + 1)}
        cases |= {str(number == 1), str(number == 1).lower()} if number in (0, 1) else set()
    for case in cases:
        yield from (case, f" {case}", f"{case} ", f" {case} ", unicodedata.normalize("NFD", case))
        yield from (case.replace(" ", "  "), case.replace(" ", "\xa0"), f"{case}\xa0", f"{case}\t", f"{case}\r")
    for width in range(len(label), MAX_PADDED_WIDTH + 1):  # as a database pads a CHAR column
        yield from (label.ljust(width), label.rjust(width))


def _grouped(labels: Iterable[Any], key: Callable[[Any], Any]) -> dict[Any, list[Any]]:
    groups = defaultdict(list)
    for label in labels:
        groups[key(label)].append(label)
    return dict(groups)
