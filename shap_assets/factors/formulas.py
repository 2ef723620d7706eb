"""The formulas in sql/, filled in for one project. The stored tables and the macros both come from here.

A formula reads some of these relations, in each of which `__grp` numbers the group:

    __members  a row for each policy in each group
    __values   a row for each of those and each feature
    __cells    the totals of __values by level and fine band, as cells.sql gives them
    __levels   the labels and bounds of those levels and bands
"""

from dataclasses import dataclass

import pyarrow as pa

from shap_assets import sql
from shap_assets.model.features import Feature
from shap_assets.settings.features import FeatureKind

ORDER = {
    "benchmarks": "period NULLS FIRST",
    "importance": '"rank"',
    "breakdowns": "feature, level = '(missing)', level",
    "relativities": "feature, level_order",
    "curves": "feature, level_order",
}


@dataclass(frozen=True)
class Formulas:
    target: str
    min_level_policies: int
    rows_per_holder: int
    sources: list[dict[str, str]]  # for each feature, the column of the book behind each column of __values

    def query(self, name: str) -> str:
        return sql.render(f"factors/sql/{name}.sql", **vars(self))

    def compute(self, name: str, **relations: pa.Table) -> pa.Table:
        order = f" ORDER BY __grp, {ORDER[name]}" if name in ORDER else ""
        return sql.select(f"FROM ({self.query(name)}){order}", **relations)


def formulas(
    features: list[Feature], kinds: dict[str, FeatureKind], target: str, min_level_policies: int, rows_per_holder: int
) -> Formulas:
    in_model = {feature.name: feature.position for feature in features}
    sources = []
    for position, (name, kind) in enumerate(kinds.items()):
        own = {
            "__level": f"__level_{position}",
            "__band": f"__band_{position}" if kind == "numeric" else f"__level_{position}",
            "__shap": f"__shap_{in_model[name]}",
            "__effect": f"__effect_{in_model[name]}",
        }
        if target == "risk_premium":
            own["__frequency"] = f"__frequency_{in_model[name]}"
        if kind == "numeric":
            own["__value"] = name
        sources.append(own)
    return Formulas(target, min_level_policies, rows_per_holder, sources)
