import numpy as np
import pandas as pd
import pytest

from shap_assets.onboarding.draft import write_draft
from shap_assets.settings.loading import load_project


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def rng():
    return np.random.default_rng(7)


@pytest.fixture
def risks():
    """A motor book whose factors have names that init does not know."""
    rng, n = np.random.default_rng(3), 1500
    book = pd.DataFrame(
        {
            "policy_no": [f"M{number}" for number in range(n)],
            "ika": rng.integers(18, 85, n),
            "alue": rng.choice(["etela", "ita", "lansi", "pohjoinen"], n),
            "kaytto": rng.choice(["oma", "tyo"], n),
        }
    )
    book["risk"] = np.exp(0.5 * (book.alue == "etela") - 0.012 * (book.ika - 50) + 0.3 * (book.kaytto == "tyo"))
    return book


@pytest.fixture
def priced(risks):
    noise = np.random.default_rng(4).lognormal(0, 0.12, len(risks))
    return risks.assign(premium=(420 * risks.risk * noise).round(2)).drop(columns="risk")


@pytest.fixture
def claimed(risks):
    rng = np.random.default_rng(5)
    exposure = np.minimum(rng.integers(10, 600, len(risks)), 365) / 365
    return risks.assign(exposure=exposure, claims=rng.poisson(0.3 * risks.risk * exposure)).drop(columns="risk")


@pytest.fixture
def draft(folder):
    """Draft a project from a frame, with flags as keywords."""

    def run(frame, **options):
        (folder / "shap_assets.toml").unlink(missing_ok=True)
        frame.to_csv("policies.csv", index=False)
        write_draft("policies.csv", None, options)
        return load_project()

    return run
