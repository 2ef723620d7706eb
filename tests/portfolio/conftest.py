import pandas as pd
import pytest
from support import toml

from shap_assets.portfolio.cleaning import clean
from shap_assets.settings.loading import parse_project


@pytest.fixture
def cleaned(tmp_path):
    """Save policies and any claims as CSV, and clean them under the given sections of a project file."""

    def run(policies, listing=None, holdout=0.2, current_premium=None, **sections):
        pd.DataFrame(policies).to_csv(tmp_path / "policies.csv", index=False)
        settings = {"name": "book", "features": {"numeric": ["age"]}, **sections}
        settings["data"] = {"path": "policies.csv", "id": "policy"} | sections.get("data", {})
        if listing is not None:
            pd.DataFrame(listing).to_csv(tmp_path / "claims.csv", index=False)
            settings["claims"] = {"path": "claims.csv", "on": "policy", "amount": "paid"} | sections.get("claims", {})
        text = "\n".join(f"{key} = {toml(value)}" for key, value in settings.items())
        plan = parse_project(text, tmp_path / "shap_assets.toml").column_plan
        return clean(plan.model_copy(update={"holdout": holdout, "current_premium": current_premium}))

    return run
