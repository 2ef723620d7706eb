"""What would a policy cost if some of its columns were otherwise?"""

import csv
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
import pyarrow as pa

from shap_assets import sql
from shap_assets.comparing.risks import Pricer, apart, by_row, known, with_column
from shap_assets.comparing.sides import Side
from shap_assets.errors import UserError, suggestion
from shap_assets.reading.values import MISSING_LEVEL

MAX_CASES = 10_000

# Values by column, or texts such as "deductible=5000,10000".
type Changes = Mapping[str, Any] | Sequence[str]


@dataclass(frozen=True)
class WhatIf:
    given: pa.Table  # the columns that were set. The first row is the policy as it is, here and below
    figures: pa.Table  # predicted, amount, change_pct, the same three for the tariff, and flags
    cautions: list[str]  # each flag, once

    @property
    def table(self) -> pa.Table:
        cases = ["as it is", *["what if"] * (len(self.given) - 1)]
        given = apart(self.given.to_pydict(), ["case", *self.figures.column_names])
        return pa.table({"case": cases, **given, **self.figures.to_pydict()})


def price_cases(db: sql.Connection, policy: Side, changes: Changes) -> WhatIf:
    """Price every combination of the values, by the model and by the tariff."""
    pricer = Pricer(db)
    size = pricer.project.target.columns.get("limit") or pricer.project.target.columns.get("exposure")
    settable = list(dict.fromkeys([*pricer.project.features.kinds, *pricer.inputs, *([size] if size else [])]))
    choices = {name: _values(pricer, name, cells) for name, cells in _by_column(pricer, changes, settable).items()}
    counts = [len(values) for values in choices.values()]
    if prod(counts) > MAX_CASES:
        raise UserError(f"those values make {prod(counts):,} cases, and the limit is {MAX_CASES:,}: give fewer")

    own = policy.columns(db, *settable, "__scale")
    risks = own.take(np.zeros(1 + prod(counts), int))
    for (name, values), places in zip(choices.items(), np.indices(counts), strict=True):
        column = pa.chunked_array([*own[name].cast(values.type).chunks, *values.take(places.ravel()).chunks])
        risks = with_column(risks, name, column)
    risks = pricer.with_expressions(risks, changed=choices)

    scale = risks["__scale"].to_numpy()
    if size:
        sizes = risks[size].cast(pa.float64()).to_numpy()
        scale = np.where(sizes > 0, scale * sizes / sizes[0], np.nan)
    model, tariff = np.exp(pricer.model.predict(risks)), pricer.tariff.rates(risks)
    figures = {
        "predicted": model,
        "amount": model * scale,
        "change_pct": _changes(model * scale),
        "tariff": tariff,
        "tariff_amount": tariff * scale,
        "tariff_change_pct": _changes(tariff * scale),
    }
    novelties = pricer.novelties(risks)
    flags = ["; ".join(texts) for texts in by_row(novelties, len(risks))]
    table = pa.table({name: known(column) for name, column in figures.items()} | {"flags": flags})
    return WhatIf(risks.select(list(choices)), table, [text for rows, text in novelties if rows.any()])


def _changes(amounts: np.ndarray) -> np.ndarray:
    return 100 * (amounts / amounts[0] - 1)


def _by_column(pricer: Pricer, changes: Changes, settable: list[str]) -> dict[str, list[Any]]:
    if isinstance(changes, Mapping):
        pairs = [(_column(name, settable), _listed(values)) for name, values in changes.items()]
    else:
        pairs = [_parsed(pricer, text, settable) for text in _listed(changes)]
    found: dict[str, list[Any]] = {}
    for name, values in pairs:
        found.setdefault(name, []).extend(values)
    if not found or not all(found.values()):
        raise UserError("a what-if needs a column and at least one value for it")
    return found


def _listed(values: Any) -> list[Any]:
    return list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]


def _column(name: str, settable: list[str]) -> str:
    for own in settable:
        if own.lower() == name.strip().lower():
            return own
    hint = suggestion(name, settable) or f": choose from {', '.join(settable[:30])}"
    raise UserError(f"the price does not depend on a column {name.strip()!r}{hint}")


def _parsed(pricer: Pricer, text: str, settable: list[str]) -> tuple[str, list[str]]:
    """Read COLUMN=VALUE,VALUE. A name may hold an equals sign, and a value in double quotes a comma."""
    if "=" not in text:
        raise UserError(f"--set takes COLUMN=VALUE or COLUMN=VALUE,VALUE, not {text!r}")
    starts = [name for name in settable if text.lower().startswith(f"{name.lower()}=")]
    typed = max(starts, key=len, default=text.partition("=")[0])
    name, rest = _column(typed, settable), text[len(typed) + 1 :]
    if rest.lower() in map(str.lower, _categories(pricer, name)):
        return name, [rest]
    if not pa.types.is_string(pricer.schema.field(name).type) and re.search(r"\d,0\d\d\b", rest):
        raise UserError(f"--set {text}: commas part the values, so write each number with no separator, as in 10000")
    return name, next(csv.reader([rest], skipinitialspace=True)) or [""]


def _categories(pricer: Pricer, name: str) -> list[str]:
    if not pa.types.is_string(pricer.schema.field(name).type):
        return []
    query = f"SELECT DISTINCT {sql.ident(name)} FROM __book WHERE {sql.ident(name)} IS NOT NULL ORDER BY 1"
    return [label for (label,) in pricer.db.execute(query).fetchall()]


def _is_missing(cell: Any) -> bool:
    return cell == MISSING_LEVEL if isinstance(cell, str) else pa.array([cell], from_pandas=True).null_count == 1


def _values(pricer: Pricer, name: str, cells: list[Any]) -> pa.ChunkedArray:
    """Read the values as the book's column was read, and refuse a slip of the keys."""
    texts = [None if _is_missing(cell) else str(cell) for cell in cells]
    columns = pricer.read(pricer.source_of(pa.table({name: pa.array(texts, pa.string())}), "--set"), [name])
    for _, rows, expected in columns.unreadable:
        raise UserError(f"{name} cannot be {texts[rows.argmax()]!r}, which is not {expected}")
    if pricer.project.features.kinds.get(name) == "categorical":
        categories = _categories(pricer, name)
        for label in sorted(set(columns.table[name].drop_null().to_pylist()) - set(categories)):
            hint = suggestion(label, categories) or f": choose from {', '.join(categories[:30])}"
            raise UserError(f"no policy has {label!r} for {name}{hint}")
    return columns.table[name]
