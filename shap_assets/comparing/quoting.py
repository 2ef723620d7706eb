"""Price and explain new risks with a release's model and tariff."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shap_assets import sql
from shap_assets.comparing import PRICE_KINDS
from shap_assets.comparing.ranges import Ranges, ranges
from shap_assets.comparing.risks import Pricer, apart, by_row, known, with_column
from shap_assets.comparing.sides import Side
from shap_assets.comparing.waterfalls import Steps, background, explained, waterfalls
from shap_assets.errors import UserError
from shap_assets.model.features import Feature
from shap_assets.model.pricing import Explained
from shap_assets.portfolio.outcomes import outcome
from shap_assets.reading.layout import fold
from shap_assets.reading.source import Source
from shap_assets.reading.values import strings
from shap_assets.settings.data import Origin

SPELLING = ("decimal", "date_order", "encoding")  # the settings that say how a file's text is read
_REFERENCE_NAME = re.compile(r"(?i)quote|ref|(id|no|nr|num|number)\.?$")


@dataclass(frozen=True)
class Quotes:
    table: pa.Table  # a row a quote: its figures, its flags, and its own columns that the release has no use for
    flags: list[list[str]]
    peers: Side | None
    features: list[Feature]
    risks: pa.Table  # the features, __actual and __scale
    values: Explained

    def steps(self, db: sql.Connection) -> list[Steps]:
        return waterfalls(db, self.features, self.risks, self.values)


def quote_file(
    db: sql.Connection, path: str, sheet: str | None, peers: Side | None, reference: str | None, now: Origin | None
) -> Quotes:
    """`now` is the project file's [data], in which the way to read text may have been settled since the release."""
    pricer = Pricer(db)
    spelling = {key: getattr(now or pricer.project.data, key) for key in SPELLING}
    origin = Origin(path=path, sheet=sheet, **spelling)

    def opened(wanted: Sequence[str]) -> Source:
        return Source(Path.cwd(), origin, wanted, pricer.project.timezone)

    return _quote(pricer, _with_every_column(opened, _useful(pricer)), peers, reference)


def quote_rows(db: sql.Connection, rows: pa.Table, peers: Side | None, reference: str | None) -> Quotes:
    if not len(rows):
        raise UserError("there are no quotes in the frame")
    pricer = Pricer(db)
    return _quote(pricer, pricer.source_of(rows, "the frame"), peers, reference)


def _with_every_column(opened: Callable[[Sequence[str]], Source], useful: list[str]) -> Source:
    """The useful names find the header. Only then are the others known, which some formats leave unread."""
    source = opened(useful)
    if all(len(sheet.header) == sheet.table.num_columns for sheet in source.sheets):
        return source
    return opened([*useful, *source.sheets[0].header])


def _useful(pricer: Pricer) -> list[str]:
    """The columns that bear on a quote's price, its money or its peer groups."""
    project = pricer.project
    grouped = [name for names in project.peer_groups.by for name in names]
    grouped += [name for condition in project.peer_groups.named.values() for name in pricer.mentions(condition)]
    names = dict.fromkeys([*pricer.inputs, *project.target.columns.values(), *project.data.term, *grouped])
    return [name for name in names if name not in pricer.expressions]


def _quote(pricer: Pricer, source: Source, peers: Side | None, reference: str | None) -> Quotes:
    db, model, target = pricer.db, pricer.model, pricer.project.target
    for name in pricer.inputs:
        source.require(name, "[features]")
    keep = ~source.not_policy
    if not keep.any():
        raise UserError(f"{source.origin.label} has no quotes in it")
    columns = pricer.read(source, filter(source.has, _useful(pricer)))
    columns = replace(columns, table=pricer.with_expressions(columns.table, changed=()))
    risks = columns.table.filter(keep)

    flags, priced = [], np.ones(len(risks), bool)
    for name, rows, expected in columns.unreadable:
        flags.append((rows[keep], f"{name} is not {expected}"))
        if name in pricer.inputs:
            priced &= ~rows[keep]
    flags += [(rows & priced, text) for rows, text in pricer.novelties(risks)]

    given = outcome(pricer.project.column_plan, columns)
    scale = np.where(given.scale > 0, given.scale, np.nan)[keep]
    actual = np.where((given.actual >= 0) & (given.scale > 0), given.actual, np.nan)[keep]
    if target.kind in PRICE_KINDS:
        actual[actual == 0] = np.nan  # a price that is yet to be set
    values = explained(model, risks, background(db, model, peers) if peers else None)
    predicted, tariff = np.exp(values.log_predicted), pricer.tariff.rates(risks)
    spread = ranges(db, risks) if target.kind in PRICE_KINDS else Ranges.none(len(risks))
    loading = np.full(len(risks), sql.scalar(db, "SELECT loading FROM release"))

    def shown(figures: dict[str, np.ndarray]) -> dict[str, pa.Array]:
        return {name: known(np.where(priced, own, np.nan)) for name, own in figures.items()}

    impacts = 100 * np.expm1(values.shap.astype(np.float64))
    listed, others = by_row(flags, len(risks)), _other_columns(pricer, source)
    table = {
        "quote": _references(pricer, source, reference, others),
        "source_row": source.rows[keep],
        **shown({"baseline": np.full(len(risks), np.exp(values.baseline)), "predicted": predicted}),
        **shown({"amount": predicted * scale, "tariff": tariff, "tariff_amount": tariff * scale}),
        **shown({"loading": loading} if target.of_amounts else {}),
        **shown({"range_low": predicted * spread.low, "range_high": predicted * spread.high}),
        "range_group": pa.array(spread.group, pa.string(), mask=~priced),
        **shown({"actual": actual, "unexplained_pct": np.where(actual > 0, 100 * (actual / predicted - 1), np.nan)}),
        **shown({f"impact_pct: {feature.name}": impacts[:, feature.position] for feature in model.features}),
        "flags": ["; ".join(texts) for texts in listed],
    }
    risks = with_column(with_column(risks, "__actual", known(actual)), "__scale", known(scale))
    return Quotes(pa.table(table | apart(others, table)), listed, peers, model.features, risks, values)


def _other_columns(pricer: Pricer, source: Source) -> dict[str, Any]:
    """The quotes' own columns, such as a reference or a client's name, as they were given."""
    useful, others = set(map(fold, _useful(pricer))), {}
    for name in source.sheets[0].header:
        if fold(name) and fold(name) not in useful:
            with suppress(UserError):  # one that cannot be read, such as a list, is no reason to refuse a price
                others[name] = source.raw(name).filter(~source.not_policy)
    return others


def _references(pricer: Pricer, source: Source, chosen: str | None, others: dict[str, Any]) -> list[str]:
    """Name each quote: by the chosen column, else by the project's id, else by a reference of its own."""
    id_names = pricer.project.data.id
    if chosen:
        source.require(chosen, "--id")
        names = [chosen]
    elif id_names and all(map(source.has, id_names)):
        names = id_names
    else:
        names = _likely_references(source, others)[:1]
    rows = source.rows.tolist()
    given = [None] * len(rows)
    if names:
        parts = [own.values for own in source.read([(name, "id") for name in names]).values()]
        given = pc.binary_join_element_wise(*parts, "/").to_pylist()
    return [own or f"row {row}" for own, row, skip in zip(given, rows, source.not_policy, strict=True) if not skip]


def _likely_references(source: Source, others: dict[str, Any]) -> list[str]:
    """The columns that differ in every row, and are named as a reference is, come first, or hold codes such as Q-17."""
    cells = {name: strings(column).fill_null("").to_pylist() for name, column in others.items()}
    unique = [name for name, own in cells.items() if len(set(own)) == len(own) and not _all_match(r"\d+[.,]\d+|", own)]
    return [
        *filter(_REFERENCE_NAME.search, unique),
        *(name for name in unique if name == source.sheets[0].header[0]),
        *(name for name in unique if _all_match(r"[^\W\d]+[-_/ ]?\d\S*", cells[name])),
    ]


def _all_match(pattern: str, cells: list[str]) -> bool:
    return all(re.fullmatch(pattern, cell) for cell in cells)
