"""95% intervals for relativities, from their scatter over refits of the model."""

from collections.abc import Callable, Iterable

import numpy as np
import pyarrow as pa
from scipy import sparse
from scipy.special import stdtrit

from shap_assets import sql
from shap_assets.factors.formulas import Formulas

LEVEL_ROWS = 256  # a level's mean moves with the whole model, so a fixed sample of its policies shows it


def log_half_widths(
    db: sql.Connection,
    formulas: Formulas,
    cells: pa.Table,
    explain_refits: Callable[[np.ndarray], Iterable[np.ndarray]],
    scatter_ratio: float,
) -> np.ndarray:
    """For each row of relativities, the half-width of a t interval on the log scale.

    `explain_refits` takes row numbers, and yields those rows' SHAP values under each refit.
    """
    db.register("__cells", cells.append_column("cell", pa.array(np.arange(len(cells), dtype=np.int32))))
    samples = [
        db.sql(
            sql.render("factors/sql/interval_sample.sql", levels=formulas.levels[f.name], rows=LEVEL_ROWS)
        ).to_arrow_table()
        for f in formulas.features
    ]
    rows = np.flatnonzero(np.bincount(np.concatenate([sample["__row"].to_numpy() for sample in samples])))
    if len(rows) == 0:
        return np.full(len(cells), np.nan)
    weights = [
        sparse.csr_array(
            (sample["__weight"].to_numpy(), (sample["cell"].to_numpy(), np.searchsorted(rows, sample["__row"]))),
            shape=(len(cells), len(rows)),
        )
        for sample in samples
    ]
    total = sum(weight.sum(axis=1) for weight in weights)
    means = np.array([sum(w @ phi[:, j] for j, w in enumerate(weights)) for phi in explain_refits(rows)])
    means /= np.where(total > 0, total, np.nan)
    base = db.sql(
        "SELECT coalesce(max(cell) FILTER (is_base) OVER (PARTITION BY __grp, "
        "feature), cell) AS base FROM __cells ORDER BY cell"
    ).to_arrow_table()["base"]
    deviation = (means - means[:, base.to_numpy()]).std(axis=0, ddof=1) / scatter_ratio
    return stdtrit(len(means) - 1, 0.975) * deviation


def with_intervals(cells: pa.Table, half_widths: np.ndarray) -> pa.Table:
    relativity, at = cells["relativity"].to_numpy(), cells.column_names.index("relativity_mean_one")
    for name, sign in (("ci_high", 1), ("ci_low", -1)):
        cells = cells.add_column(at, name, pa.array(relativity * np.exp(sign * half_widths), from_pandas=True))
    return cells
