"""Run the formulas in sql/ over the relation `__members`."""

from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa

from shap_assets import sql
from shap_assets.factors.levels import Levels
from shap_assets.model.features import Feature
from shap_assets.settings.project import Project

ORDER = {
    "importance": '"rank"',
    "breakdowns": "feature, level = '(missing)', level",
    "relativities": "feature, level_order",
    "benchmarks": "period NULLS FIRST",
}


@dataclass(frozen=True)
class Formulas:
    project: Project
    features: list[Feature]
    levels: dict[str, Levels]

    def query(self, table: str, features: Sequence[Feature] = ()) -> str:
        return sql.render(
            f"factors/sql/{table}.sql",
            features=features or self.features,
            levels=self.levels,
            target=self.project.target.kind,
            min_level_policies=self.project.peer_groups.min_level_policies,
        )

    def compute(self, db: sql.Connection, table: str) -> pa.Table:
        """Tables of levels are made a feature at a time, which bounds memory."""
        by_level = table in ("breakdowns", "relativities")
        parts = [[f] for f in sorted(self.features, key=lambda f: f.name)] if by_level else [self.features]
        queries = (f"FROM ({self.query(table, part)}) ORDER BY {ORDER[table]}" for part in parts)
        return pa.concat_tables(db.sql(query).to_arrow_table() for query in queries)
