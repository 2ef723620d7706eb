import os
import shutil

os.environ.setdefault("OMP_WAIT_POLICY", "passive")  # test processes share the cores
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")

import pytest
from support import TUNED, Book

from shap_assets.onboarding.demo import generate


@pytest.fixture
def book(tmp_path):
    return Book(tmp_path / "book")


@pytest.fixture(scope="session")
def published(tmp_path_factory):
    """A release with default training, intervals, periods and awkward category names. Not to be changed."""
    frame = generate(6000, seed=3)
    frame["state"] = frame.state.replace({"WA": "<script>", "OH": "O'Brien & Co", "NC": "=1+1"})
    book = Book(
        tmp_path_factory.mktemp("published"),
        frame,
        data={"period": "year"},
        model=TUNED | {"monotone": {"deductible": -1}},
        relativities={"refits": 6},
        peer_groups={"by": ["state"], "named": {"tiny": "units > 700", "old": "year_built < 1980"}},
    )
    book.publish()
    return book


@pytest.fixture
def page():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        yield browser.new_page(viewport={"width": 1500, "height": 1000})
        browser.close()
