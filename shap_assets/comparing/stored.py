"""The model that a release holds."""

import json

from shap_assets import sql
from shap_assets.model.features import Feature
from shap_assets.model.pricing import PricingModel


def stored_model(db: sql.Connection) -> PricingModel:
    ((library, content, params),) = db.execute("SELECT format, content, params FROM model").fetchall()
    features = db.execute("SELECT feature, kind, position, categories FROM features ORDER BY position").fetchall()
    return PricingModel(library, content, json.loads(params), [Feature(*feature) for feature in features])
