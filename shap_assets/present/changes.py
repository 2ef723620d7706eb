"""What moved sharply between the last release and this one, in the figures that the report shows."""

import tomllib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass
from math import exp, isclose, log
from pathlib import Path

import duckdb
import pyarrow as pa

from shap_assets import sql
from shap_assets.present.wording import TERMS, bounds_of, level_words, rate_format
from shap_assets.sql import Row
from shap_assets.store.database import CATALOG, insert

# The least moves that are sharp.
POLICIES, LEVEL, PRICE, RELATIVITY = 0.2, 0.05, 0.1, 0.1  # as ratios, less 1
IMPORTANCE = 0.05  # as a difference
LEAST_SHARE, MOST_RELATIVITIES = 0.02, 10  # a level with less of the weight is not reported, nor are more levels
EDGE_DRIFT = 0.05  # of the span of a feature's edges: a band whose ends move no further is the same band


@dataclass(frozen=True)
class Change:
    subject: str
    message: str
    before: float | None = None
    after: float | None = None
    feature: str | None = None
    level: str | None = None


def whole_numbers(db: sql.Connection, features: list[str]) -> set[str]:
    """Those of these numeric features that have no fractions, whose bands read as "18 to 20"."""
    tests = ", ".join(f"bool_and({name} = floor({name}))" for name in map(sql.ident, features))
    found = db.execute(f"SELECT {tests} FROM __book").fetchall()[0] if features else ()
    return {feature for feature, whole in zip(features, found, strict=True) if whole}


class _Release:
    """The whole book's figures in an attached release."""

    def __init__(self, db: sql.Connection, catalog: str) -> None:
        def whole(table: str) -> list[Row]:
            return sql.records(db, f"FROM {catalog}.{table} WHERE peer_group = 'all'")

        self.catalog = catalog
        (self.release,) = sql.records(db, f"FROM {catalog}.release")
        (self.book,) = whole("peer_groups")
        self.importance = {row["feature"]: row for row in whole("importance")}
        self.kinds = dict(db.execute(f"SELECT feature, kind FROM {catalog}.features").fetchall())
        self.levels: dict[str, list[Row]] = defaultdict(list)
        for row in sql.records(db, f"FROM {catalog}.relativities WHERE peer_group = 'all' AND NOT suppressed"):
            self.levels[row["feature"]].append(row)
        query = f"SELECT max(value) FROM {catalog}.model_metrics WHERE split = 'holdout' AND metric = ?"
        self.quality = sql.scalar(db, query, "deviance_explained")
        self.has_ids = bool(tomllib.loads(self.release["project_file"]).get("data", {}).get("id"))
        self.from_shap = self.release["format_version"] == 1  # its relativity and importance_within are
        self.terms = TERMS[self.release["target"]]
        self.rate_format = rate_format(self.release["target"], self.book["predicted"])


def note_changes(db: sql.Connection, previous: Path) -> None:
    """Fill `changes`. While the results stand still, it keeps the moves that led to them."""
    with suppress(duckdb.IOException, duckdb.SerializationException):  # a damaged release has nothing to compare with
        db.execute(f"ATTACH {sql.literal(previous)} AS __previous (READ_ONLY)")
        was, now = _Release(db, "__previous"), _Release(db, CATALOG)
        if _same_results(was, now):
            rows = [row for row in sql.records(db, "FROM __previous.changes") if _still_shown(row, now)]
        else:
            ids = {"earlier_release_id": was.release["release_id"], "release_id": now.release["release_id"]}
            rows = [asdict(change) | ids for change in _changes(db, was, now)]
        insert(db, "changes", pa.Table.from_pylist(rows))


def _same_results(was: _Release, now: _Release) -> bool:
    return was.release.get("model_id") == now.release["model_id"] and all(
        isclose(was.book[figure], now.book[figure]) for figure in ("n_policies", "actual", "predicted")
    )


def _still_shown(change: Row, now: _Release) -> bool:
    """New bands or a new base level restate a feature's relativities, and so outdate their moves."""
    return change["subject"] != "relativities" or any(
        level["level"] == change["level"] and isclose(level[figure], change["after"])
        for level in now.levels[change["feature"]]
        for figure in ("relativity", "shap_relativity", "predicted")
    )


def _changes(db: sql.Connection, was: _Release, now: _Release) -> Iterator[Change]:
    if was.terms != now.terms:
        yield Change("target", f"The figure modelled went from {was.terms.rate} to {now.terms.rate}")
        return
    yield from _totals(was, now)
    yield from _prices(db, was, now)
    yield from _drivers(was, now)
    yield from _relativities(db, was, now)


def _sharp(before: float | None, after: float | None, least: float) -> bool:
    return bool(before and after and abs(after / before - 1) > least)


def _signed(move: float) -> str:
    return f"{move:+z.0%}".replace("+0%", "0%").replace("-", "−")


def _went(before: float, after: float, spec: str) -> str:
    return f"went from {before:{spec}} to {after:{spec}} ({_signed(after / before - 1)})"


def _totals(was: _Release, now: _Release) -> Iterator[Change]:
    for subject, figure, name, least, spec in (
        ("level", "actual", f"The book's actual {now.terms.rate}", LEVEL, now.rate_format),
        ("level", "predicted", f"The book's modelled {now.terms.rate}", LEVEL, now.rate_format),
        ("policies", "n_policies", "The number of policies", POLICIES, ","),
    ):
        before, after = was.book[figure], now.book[figure]
        if _sharp(before, after, least):
            yield Change(subject, f"{name} {_went(before, after, spec)}", before, after)
    before, after = was.quality, now.quality
    if None not in (before, after) and abs(after - before) > min(0.05, max(0.005, abs(before) / 4)):
        yield Change("quality", f"Holdout deviance explained went from {before:.1%} to {after:.1%}", before, after)


def _prices(db: sql.Connection, was: _Release, now: _Release) -> Iterator[Change]:
    """The spread of the moves of the policies in both releases. With no ids, a policy is known by its features."""
    shared = [name for name, kind in now.kinds.items() if was.kinds.get(name) == kind]
    key = ["policy_id"] if was.has_ids and now.has_ids else shared
    if not key:
        return
    book = f"SELECT hash({', '.join(map(sql.ident, key))}) AS key, __log_predicted AS price, __weight AS weight FROM"
    query = f"""SELECT count(*), quantile_cont(now.price - was.price, [0.05, 0.5, 0.95]),
            weighted_avg(exp(was.price), weight), weighted_avg(exp(now.price), weight)
        FROM ({book} {now.catalog}.__book) now
        JOIN (SELECT key, avg(price) AS price FROM ({book} {was.catalog}.__book) GROUP BY key) was USING (key)"""
    ((count, moves, before, after),) = db.execute(query).fetchall()
    if count >= now.release["min_policies"] and max(moves[1] - moves[0], moves[2] - moves[1]) > log(1 + PRICE):
        low, middle, high = (_signed(exp(move) - 1) for move in moves)
        message = (
            f"Of the {count:,} policies in both releases, nine in ten saw their modelled {now.terms.rate} "
            f"move by between {low} and {high}, and the median by {middle}"
        )
        yield Change("prices", message, before, after)


def _drivers(was: _Release, now: _Release) -> Iterator[Change]:
    figure, share = "importance_within", "the differences between policies"
    if was.from_shap:
        figure, share = "importance", "the distance from the baseline"
    for feature in now.importance | was.importance:
        before, after = (side.importance.get(feature, {}).get(figure) or 0.0 for side in (was, now))
        if abs(after - before) > IMPORTANCE:
            message = f"The share of {feature} in {share} went from {before:.1%} to {after:.1%}"
            yield Change("drivers", message, before, after, feature)


def _earlier_levels(was: list[Row], now: list[Row], kind: str) -> dict[str, Row]:
    """Each level's row in the earlier release. Quantile bands drift with the data, so their ends need only be near."""
    found = {row["level"]: row for row in was}
    bands = [row for row in was if kind == "numeric" and bounds_of(row["level"])]
    edges = [row[end] for row in bands for end in ("band_low", "band_high") if row[end] is not None]
    slack = EDGE_DRIFT * ((max(edges) - min(edges)) or abs(edges[0])) if edges else 0

    def near(a: float | None, b: float | None) -> bool:
        return a == b if a is None or b is None else abs(a - b) <= slack

    by_place = {row["level_order"]: row for row in bands}
    for row in now:
        other = by_place.get(row["level_order"])
        if other and bounds_of(row["level"]) and all(near(row[end], other[end]) for end in ("band_low", "band_high")):
            found.setdefault(row["level"], other)
    return found


def _relativities(db: sql.Connection, was: _Release, now: _Release) -> Iterator[Change]:
    """The largest moves, by feature."""
    shared = {name: kind for name, kind in now.kinds.items() if was.kinds.get(name) == kind}
    whole = whole_numbers(db, [name for name, kind in shared.items() if kind == "numeric"])
    moves = [_feature_moves(was, now, name, name in whole) for name in shared]
    moves = sorted(filter(None, moves), key=lambda own: -max(map(_size, own)))
    yield from [change for own in moves for change in own][:MOST_RELATIVITIES]


def _size(change: Change) -> float:
    return abs(log((change.after or 1) / (change.before or 1)))


def _feature_moves(was: _Release, now: _Release, feature: str, whole: bool) -> list[Change]:
    """Both sides are stated against today's base level, so a new base level is not a move."""
    levels, kind = now.levels[feature], now.kinds[feature]
    earlier = _earlier_levels(was.levels[feature], levels, kind)
    base = next((row for row in levels if row["is_base"] and row["level"] in earlier), None)
    if base is None:
        return []
    old_base, base_words = earlier[base["level"]], level_words(base["level"], kind, whole)
    figure, name = ("shap_relativity", "SHAP relativity") if was.from_shap else ("relativity", "relativity")
    least_weight = LEAST_SHARE * sum(row["weight"] for row in levels)
    compared = [row for row in levels if row["level"] in earlier and row is not base and row["weight"] > least_weight]
    moves = []
    for row in compared:
        before, after = earlier[row["level"]]["relativity"] / old_base["relativity"], row[figure]
        if _sharp(before, after, RELATIVITY):
            level = f"{feature} “{level_words(row['level'], kind, whole)}” against “{base_words}”"
            message = f"The {name} of {level} {_went(before, after, '.3f')}"
            moves.append(Change("relativities", message, before, after, feature, row["level"]))
    moves.sort(key=_size, reverse=True)

    # If every other level went the opposite way to the base level's own rate, it is the base level that moved.
    before, after = old_base["predicted"], base["predicted"]
    opposite = [move for move in moves if ((move.after or 0) > (move.before or 0)) != (after > before)]
    if compared and len(opposite) == len(compared) and _sharp(before, after, RELATIVITY):
        message = (
            f"The modelled {now.terms.rate} of {feature} “{base_words}” {_went(before, after, now.rate_format)}. "
            "It is the base level, so the others moved against it"
        )
        moves.insert(0, Change("relativities", message, before, after, feature, base["level"]))
    return moves
