"""The range in which the market prices 80% of risks like a quote."""

from contextlib import suppress
from typing import NamedTuple

import duckdb
import numpy as np
import pyarrow as pa

from shap_assets import sql
from shap_assets.comparing.risks import with_column

RANGE = 0.1, 0.9
LEAST_RESIDUALS, LEAST_FOR_ALL = 80, 20  # holdout policies for a group to give its own range, and for `all`

_RESIDUALS = f"""
SELECT peer_group, definition, list(residual) AS residuals
FROM __groups JOIN __membership USING (grp)
JOIN (SELECT __row, ln(__actual) - __log_predicted AS residual FROM __book WHERE __holdout) USING (__row)
WHERE reason IS NULL AND peer_group <> 'holdout'
GROUP BY grp, peer_group, definition
HAVING count(*) >= CASE peer_group WHEN 'all' THEN {LEAST_FOR_ALL} ELSE {LEAST_RESIDUALS} END
ORDER BY count(*) DESC, grp
"""


class Ranges(NamedTuple):
    group: np.ndarray  # each risk's peer group, or None
    low: np.ndarray  # what to multiply its prediction by
    high: np.ndarray

    @classmethod
    def none(cls, n_risks: int) -> Ranges:
        return cls(np.full(n_risks, None), np.full(n_risks, np.nan), np.full(n_risks, np.nan))


def ranges(db: sql.Connection, risks: pa.Table) -> Ranges:
    """For each risk, the range of the holdout's residuals in the smallest of its peer groups that has enough."""
    found, groups = Ranges.none(len(risks)), db.sql(_RESIDUALS).to_arrow_table()
    with db.cursor() as cursor:
        cursor.register("__incoming", with_column(risks, "__at", np.arange(len(risks))))
        cursor.execute("CREATE TEMP TABLE __risks AS FROM __incoming")  # much the quicker to query again and again
        for key, definition, residuals in zip(*groups.columns, strict=True):
            with suppress(duckdb.BinderException, duckdb.ConversionException):  # the risks lack one of its columns
                query = f"SELECT __at FROM __risks WHERE {sql.enclosed(definition.as_py())}"
                members = cursor.execute(query).fetchnumpy()["__at"]
                found.group[members] = key.as_py()
                # Weibull's positions make the chance that a new residual falls inside exact.
                bounds = np.quantile(residuals.values.to_numpy(), RANGE, method="weibull")
                found.low[members], found.high[members] = np.exp(bounds)
    return found
