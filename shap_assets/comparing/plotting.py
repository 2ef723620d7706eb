"""A side's SHAP values in the form that shap's plots take."""

from typing import TYPE_CHECKING

import numpy as np

from shap_assets import sql
from shap_assets.comparing.sides import Side, find_side
from shap_assets.comparing.stored import stored_model
from shap_assets.comparing.waterfalls import background, explained
from shap_assets.errors import UserError
from shap_assets.model.features import matrix
from shap_assets.treeshap.explanations import MAX_LABELLED_ROWS

if TYPE_CHECKING:
    import shap


def explanation(db: sql.Connection, side: Side, against: str) -> shap.Explanation:
    """`against` is "book" for the published values, "peers" for values against the side itself, or another side."""
    import shap

    model = stored_model(db)
    names, stored = [feature.name for feature in model.features], [feature.shap for feature in model.features]
    rows = side.columns(db, "policy_id", *names, *stored)
    if against == "book":
        values, baseline = (
            np.column_stack([rows[name] for name in stored]),
            sql.scalar(db, "SELECT baseline FROM release"),
        )
    elif against == "peers" and side.is_one_policy:
        raise UserError("one policy has no peers of its own: give their key or condition as against=")
    else:
        peers = side if against == "peers" else find_side(db, against)
        values, baseline, _ = explained(model, rows, background(db, model, peers))

    labelled = len(rows) <= MAX_LABELLED_ROWS
    return shap.Explanation(
        values,
        base_values=np.full(len(rows), baseline),
        data=matrix(model.features, rows, np.float64),
        display_data=rows.select(names).to_pandas().to_numpy(object) if labelled else None,
        instance_names=rows["policy_id"].to_pylist() if labelled else None,
        feature_names=names,
    )
