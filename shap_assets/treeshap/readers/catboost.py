"""Read a CatBoost model. Its categorical splits have no plain tree form, so shap explains it."""

from typing import Any

import numpy as np
import pandas as pd

from shap_assets.treeshap.inputs import Inputs
from shap_assets.treeshap.readers.base import TreeModel

_LINKS = dict.fromkeys(["Poisson", "Tweedie"], "log") | dict.fromkeys(["RMSE", "MAE", "Huber"], "identity")


class Reader(TreeModel):
    def __init__(self, model: Any) -> None:
        self.native, self.forests = model, []
        self.objective = model.get_all_params()["loss_function"].partition(":")[0]
        self.link = _LINKS.get(self.objective, "other")
        names = model.feature_names_
        self.inputs = Inputs(
            names=names,
            named=names != [str(j) for j in range(len(names))],
            dtype=np.float32,
            categorical=frozenset(model.get_cat_feature_indices()),
        )

    def native_input(self, X: Any) -> Any:
        return X.iloc[:, self.inputs.positions(X.columns)] if isinstance(X, pd.DataFrame) else X

    def raw_prediction(self, X: Any) -> np.ndarray:
        return self.native.predict(self.native_input(X), prediction_type="RawFormulaVal")
