"""Made-up risks that exercise a tariff. They come from its tables alone, never from a policy."""

import math
from typing import Any

import numpy as np
import pyarrow as pa

from shap_assets.factors.levels import Levels
from shap_assets.tariff.rates import RateTable


def made_up_risks(tariff: RateTable, count: int) -> pa.Table:
    """Each feature runs through all of its examples, in a shuffled order, before it repeats one."""
    rng, columns = np.random.default_rng(0), {}
    for factor in tariff.factors:
        if len(factor.axes) == 1:
            examples = _examples(factor.axes[0], has_missing=not np.isnan(factor.relativities[-1]))
            rounds = [rng.permutation(len(examples)) for _ in range(math.ceil(count / len(examples)))]
            columns[factor.name] = examples.take(np.concatenate(rounds)[:count])
    return pa.table(columns)


def _examples(levels: Levels, has_missing: bool) -> pa.Array:
    """Every category; or each band edge and a number just above it, since engines go wrong at the edges."""
    missing: list[Any] = [None] if has_missing else []
    if levels.edges is None:
        return pa.array(levels.labels[:-1] + missing, pa.string())
    edges = levels.edges or [0.0]
    decimals = 0
    if not all(edge.is_integer() for edge in edges):
        decimals = max(1, 1 - math.floor(math.log10(np.diff(edges).min(initial=max(map(abs, edges))))))
    above = [round(edge + 10.0**-decimals, decimals) for edge in edges]
    return pa.array(sorted({*edges, *above}) + missing, pa.float64())
