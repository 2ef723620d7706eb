"""Why is A dearer than B?

Each feature's part is the weighted mean, over A, of its SHAP value against every policy of B. The parts add up to
the difference in mean log prediction. What is left of the actual difference is unexplained.
"""

from dataclasses import dataclass
from math import exp, expm1, log
from typing import Any

import numpy as np
import pyarrow as pa

from shap_assets import sql
from shap_assets.comparing import PRICE_KINDS
from shap_assets.comparing.averages import typical
from shap_assets.comparing.profiles import profiles
from shap_assets.comparing.sides import Side
from shap_assets.comparing.stored import stored_model

COLUMNS = ("step", "feature", "value", "other_value", "shap", "impact_pct", "rate")


@dataclass(frozen=True)
class Comparison:
    a: Side
    b: Side
    steps: list[dict[str, Any]]  # with COLUMNS: (from), each feature by size, then (unexplained)
    of_actuals: bool  # whether it runs from B's actual figure to A's; if not, between the model's figures
    scales: tuple[float, float] | None  # the limit or exposure of A and of B, if each is one policy


def compare(db: sql.Connection, a: Side, b: Side) -> Comparison:
    model, kind = stored_model(db), sql.scalar(db, "SELECT target FROM release")
    names = [*(feature.name for feature in model.features), "__weight", "__actual", "__scale", "__log_predicted"]
    ours, theirs = a.columns(db, *names), b.columns(db, *names)
    both = pa.concat_tables([ours, theirs])
    sides = np.split(np.arange(len(both)), [len(ours)])
    (parts,) = model.mean_shap(both, sides, [(0, 1)], both["__weight"].to_numpy()).tolist()

    end, start = (typical(side["__actual"].to_numpy(), side["__weight"].to_numpy(), kind) for side in (ours, theirs))
    # One policy's claims are chance, and no ratio leads to or from no claims at all.
    of_actuals = kind in PRICE_KINDS or (min(start, end) > 0 and not a.is_one_policy and not b.is_one_policy)
    rate = start if of_actuals else exp(np.average(theirs["__log_predicted"], weights=theirs["__weight"]))

    rows: list[tuple[Any, ...]] = [("(from)", a.label, b.label, None, None, rate)]
    for feature in sorted(model.features, key=lambda own: (-abs(parts[own.position]), own.name)):
        part = parts[feature.position]
        rate *= exp(part)
        rows.append((feature.name, *profiles(feature, ours, theirs), part, 100 * expm1(part), rate))
    gap = (log(end / rate), 100 * (end / rate - 1), end) if of_actuals else (None, None, None)
    rows.append(("(unexplained)", None, None, *gap))

    steps = [dict(zip(COLUMNS, (step, *row), strict=True)) for step, row in enumerate(rows)]
    scales = (ours["__scale"][0].as_py(), theirs["__scale"][0].as_py()) if len(both) == 2 else None
    return Comparison(a, b, steps, of_actuals, scales)
