"""The strength of each pair of features' interaction, by peer group."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
from scipy import sparse

from shap_assets import sql
from shap_assets.model.pricing import PricingModel

GROUP_ROWS = 1_000


def interactions(db: sql.Connection, model: PricingModel, fetch: Callable[[np.ndarray], pa.Table]) -> pa.Table:
    """Average |Φ_ab + Φ_ba| over each group of `__members`, or over a seeded sample of a large one."""
    sample = db.sql(
        f"SELECT __grp, unnest(min_by(__row, hash(__row + 1), {GROUP_ROWS})) AS __row FROM __members GROUP BY __grp"
    ).to_arrow_table()
    groups, group_of, sizes = np.unique(sample["__grp"], return_inverse=True, return_counts=True)
    rows, row_of = np.unique(sample["__row"], return_inverse=True)
    average = sparse.csc_array((1 / sizes[group_of], (group_of, row_of)))
    means = 0.0
    for part, pairs, halves in model.pair_values(fetch(rows)):  # noqa: B007
        means = means + 2 * (average[:, part] @ np.abs(halves))

    names, pairs = np.array([feature.name for feature in model.features]), np.sort(pairs, axis=1)
    strengths = {
        "__grp": np.repeat(groups, len(pairs)),
        "feature_a": pa.array(np.tile(names[pairs[:, 0]], len(groups)), pa.string()),
        "feature_b": pa.array(np.tile(names[pairs[:, 1]], len(groups)), pa.string()),
        "mean_abs_interaction": np.ravel(means),
    }
    db.register("__strengths", pa.table(strengths))
    return db.sql(sql.render("factors/sql/interactions.sql")).to_arrow_table()
