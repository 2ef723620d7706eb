"""The peer groups that a project defines, and who is in each."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from shap_assets import sql
from shap_assets.errors import UserError
from shap_assets.reading.values import MISSING_LEVEL
from shap_assets.settings.factors import PeerGroups

MAX_GROUPS = 5_000


@dataclass(frozen=True)
class Groups:
    groups: pa.Table  # grp, peer_group, definition, n_policies, the number of its `by` set, and why it is suppressed
    membership: pa.Table  # grp and __row, in that order
    rows_per_holder: int  # the most rows that share a split_by value

    @property
    def keys(self) -> list[str]:
        return self.groups["peer_group"].to_pylist()

    def members(self) -> dict[int, np.ndarray]:
        """The row numbers of each group that is not suppressed, by its number."""
        rows = np.split(self.membership["__row"].to_numpy(), np.cumsum(self.groups["n_policies"])[:-1])
        return {grp: rows[grp] for grp, reason in enumerate(self.groups["reason"].to_pylist()) if reason is None}

    def named(self, table: pa.Table) -> pa.Table:
        """Put each row's peer_group before a table that has its number in __grp."""
        return table.add_column(0, "peer_group", self.groups["peer_group"].take(table["__grp"]))


def _plain(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _escape(value: Any) -> str:
    """Percent-encode what would make two keys alike, or what Dagster refuses in a partition key."""
    if value is None:
        return MISSING_LEVEL
    text = str(value).lower() if isinstance(value, bool) else str(_plain(value))
    return re.sub(r"[%,=|\[\]\x00-\x1f]|\.(?=\.)", lambda found: f"%{ord(found[0]):02X}", text)


def _condition(column: str, value: Any) -> str:
    name = sql.ident(column)
    if value is None:
        return f"{name} IS NULL"
    return f"{name} = {_plain(value) if isinstance(value, float) else sql.literal(value)}"


def find_groups(rows: pa.Table, settings: PeerGroups, split_by: list[str], has_holdout: bool) -> Groups:
    """The peer groups that the project defines, and their members. Each is a partition."""
    with sql.cursor() as db:
        db.register("policies", rows)
        listed, membership = _find(db, settings, has_holdout)
    grp, row = (column.to_numpy() for column in membership.columns)
    order = np.lexsort((row, grp))
    sizes = np.bincount(grp, minlength=len(listed))

    holders, rows_per_holder = sizes.tolist(), 1
    if split_by:
        unit = rows["__unit"].to_numpy()
        rows_per_holder = int(np.unique(unit, return_counts=True)[1].max())
        for number, own in enumerate(np.split(row[order], np.cumsum(sizes)[:-1])):
            if len(own) < settings.min_policies * rows_per_holder:  # any larger group has enough
                holders[number] = len(np.unique(unit[own]))
    counted = f"distinct {' and '.join(split_by)} values" if split_by else "policies"
    reasons = [
        f"{count} {counted}, under the minimum of {settings.min_policies}" if count < settings.min_policies else None
        for count in holders
    ]
    if reasons[0]:
        raise UserError(f"the whole book has only {reasons[0]}: add data, or lower [peer_groups] min_policies")
    groups = {
        "grp": np.arange(len(listed), dtype=np.int32),
        "peer_group": [key for key, _, _ in listed],
        "definition": [definition for _, definition, _ in listed],
        "by": pa.array([by for _, _, by in listed], pa.int32()),
        "n_policies": sizes,
        "reason": pa.array(reasons, pa.string()),
    }
    return Groups(pa.table(groups), membership.take(order).combine_chunks(), rows_per_holder)


def _find(db: sql.Connection, settings: PeerGroups, has_holdout: bool) -> tuple[list[tuple], pa.Table]:
    """List each group's key, SQL condition and `by` set, and select its rows from the view `policies`."""
    groups: list[tuple[str, str, int | None]] = []
    members = []

    def add(key: str, definition: str, condition: str) -> None:
        members.append(db.sql(f"SELECT {len(groups)} AS grp, __row FROM policies WHERE {condition}").to_arrow_table())
        groups.append((key, definition, None))

    add("all", "true", "true")
    if has_holdout:
        add("holdout", "split = 'holdout'", "__holdout")  # the definition is on `predictions`
    for at, columns in enumerate({frozenset(by): list(dict.fromkeys(by)) for by in settings.by}.values()):
        names = list(map(sql.ident, columns))
        room = MAX_GROUPS - len(groups) - len(settings.named)
        found = db.sql(
            f"SELECT DISTINCT {', '.join(names)} FROM policies ORDER BY ALL LIMIT {max(room, 0) + 1}"
        ).to_arrow_table()
        if len(found) > room:
            raise UserError(
                f"[peer_groups] by = {columns} takes the project past its limit of {MAX_GROUPS:,} peer groups: "
                "group by columns with fewer values, and use importance_for(...) in SQL for any other group"
            )
        numbers = pa.array(range(len(groups), len(groups) + len(found)), pa.int32())
        db.register("__found", found.append_column("__group", numbers))
        matches = " AND ".join(f"p.{name} IS NOT DISTINCT FROM g.{name}" for name in names)
        query = f"SELECT __group AS grp, __row FROM policies p JOIN __found g ON {matches}"
        members.append(db.sql(query).to_arrow_table())
        groups += [
            (
                ",".join(f"{_escape(column)}={_escape(value)}" for column, value in row.items()),
                " AND ".join(_condition(column, value) for column, value in row.items()),
                at,
            )
            for row in found.to_pylist()
        ]
    for key, condition in settings.named.items():
        with sql.user_sql(f"[peer_groups.named] {key}"):
            add(key, condition, sql.enclosed(condition))
    return groups, pa.concat_tables(members)
