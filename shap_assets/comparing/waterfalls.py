"""The steps to a price, as explain_policy gives them, but for any risks and from any peers."""

from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa

from shap_assets import sql
from shap_assets.comparing.profiles import profiles
from shap_assets.comparing.sides import Side
from shap_assets.comparing.stored import stored_model
from shap_assets.model.features import Feature
from shap_assets.model.pricing import Explained, PricingModel

type Steps = list[dict[str, Any]]


def background(db: sql.Connection, model: PricingModel, peers: Side) -> pa.Table:
    """The features and the __weight of each of the peers."""
    return peers.columns(db, *(feature.name for feature in model.features), "__weight")


def explained(model: PricingModel, risks: pa.Table, peers: pa.Table | None) -> Explained:
    """SHAP values against a background of peers, or with none, from the book's baseline."""
    return model.explain(risks) if peers is None else model.explain_against(risks, peers, peers["__weight"].to_numpy())


def waterfalls(db: sql.Connection, features: list[Feature], risks: pa.Table, values: Explained) -> list[Steps]:
    """The steps of each risk. `risks` has the features, __actual and __scale."""
    chosen = {
        **{name: risks[name] for name in [*(feature.name for feature in features), "__actual", "__scale"]},
        **{feature.shap: values.shap[:, feature.position] for feature in features},
        "policy_id": np.arange(len(risks)),
        "__predicted": np.exp(values.log_predicted),
    }
    with db.cursor() as cursor:
        cursor.register("__chosen", pa.table(chosen))
        query = sql.render("factors/sql/waterfall.sql", features=features, baseline=values.baseline)
        steps = sql.records(cursor, query)
    return [list(own) for _, own in groupby(steps, key=lambda step: step.pop("policy_id"))]


def from_peers(db: sql.Connection, policy: Side, peers: Side) -> Steps:
    """One policy's steps from its peers' mean log prediction. Each also has the peers' `other_value`."""
    model = stored_model(db)
    others = background(db, model, peers)
    own = policy.columns(db, *others.column_names, "__actual", "__scale")
    (steps,) = waterfalls(db, model.features, own, explained(model, own, others))
    theirs = {feature.name: profiles(feature, own, others)[1] for feature in model.features}
    return [step | {"other_value": theirs.get(step["feature"])} for step in steps]
