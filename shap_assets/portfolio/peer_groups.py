"""The peer groups that a project defines, and who is in each."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from shap_assets import sql
from shap_assets.errors import UserError
from shap_assets.reading.values import MISSING_LEVEL
from shap_assets.settings.project import Project

MAX_GROUPS = 5_000


@dataclass(frozen=True)
class PeerGroup:
    number: int
    key: str
    definition: str  # a SQL condition on `policies`; for the holdout, on `predictions`
    n_policies: int
    members: str  # a fingerprint of its rows
    reason: str | None  # why it is suppressed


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


def find_groups(db: sql.Connection, project: Project, members: Path) -> list[PeerGroup]:
    """List the groups of the view `policies`, and write their rows as (grp, __row)."""
    settings = project.peer_groups
    groups: list[tuple[str, str]] = []
    selects = []

    def add(key: str, definition: str, condition: str) -> None:
        selects.append(f"SELECT {len(groups)} AS grp, __row, __unit FROM policies WHERE {condition}")
        groups.append((key, definition))

    add("all", "true", "true")
    if project.model.holdout:
        add("holdout", "split = 'holdout'", "__holdout")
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
        db.register(
            f"by_{at}",
            found.append_column("__group", pa.array(range(len(groups), len(groups) + len(found)), pa.int32())),
        )
        matches = " AND ".join(f"p.{name} IS NOT DISTINCT FROM g.{name}" for name in names)
        selects.append(f"SELECT __group AS grp, __row, __unit FROM policies p JOIN by_{at} g ON {matches}")
        groups += [
            (
                ",".join(f"{_escape(column)}={_escape(value)}" for column, value in row.items()),
                " AND ".join(_condition(column, value) for column, value in row.items()),
            )
            for row in found.to_pylist()
        ]
    for key, condition in settings.named.items():
        with sql.user_sql(f"[peer_groups.named] {key}"):
            sql.scalar(db, f"SELECT count(*) FROM policies WHERE {sql.enclosed(condition)}")
        add(key, condition, sql.enclosed(condition))

    everyone = " UNION ALL ".join(selects)
    sql.save(db, f"SELECT grp, __row FROM ({everyone})", members)
    units = "count(DISTINCT __unit)" if project.data.split_by else "count(*)"
    sizes = {
        row[0]: row[1:]
        for row in db.execute(
            f"SELECT grp, count(*), {units}, sum(hash(__row + 1)) FROM ({everyone}) GROUP BY 1"
        ).fetchall()
    }
    counted = f"distinct {' and '.join(project.data.split_by)} values" if project.data.split_by else "policies"
    listed = []
    for number, (key, definition) in enumerate(groups):
        n_policies, n_units, digest = sizes.get(number, (0, 0, 0))
        small = n_units < settings.min_policies
        reason = f"{n_units} {counted}, under the minimum of {settings.min_policies}" if small else None
        listed.append(PeerGroup(number, key, definition, n_policies, f"{n_policies}-{digest:x}", reason))
    return listed
