"""Two small releases that the tests here only read: one of prices with renewals, and one of capped claims."""

import numpy as np
import pytest
from support import Book, target

import shap_assets
from shap_assets.onboarding.demo import generate


@pytest.fixture(scope="session")
def prices(tmp_path_factory):
    """Each client has three rows in a row, in different years. Some columns have names that our own SQL uses."""
    frame = generate(3000, seed=5).rename(columns={"billing_plan": "reason", "stories": "amount"})
    frame["client"] = np.arange(len(frame)) // 3
    frame["year"] = 2022 + (frame.client + np.arange(len(frame)) % 3) % 4
    book = Book(
        tmp_path_factory.mktemp("prices"),
        frame,
        data={"period": "year", "split_by": "client"},
        features={
            "numeric": ["year_built", "deductible", "year", "amount"],
            "categorical": ["state", "construction", "reason"],
            "boolean": ["wind_cover", "coastal"],
            "expressions": {
                "size": "ln(units / (SELECT max(units) FROM policies))",
                "coastal": "state IN ('FL', 'LA')",
                "exposed": "size * coastal::INTEGER",
            },
        },
        model={"rounds": 40},
        peer_groups={"by": ["state"], "named": {"monthly": "reason = 'Monthly'"}},
    )
    book.publish()
    return book


@pytest.fixture(scope="session")
def claims(tmp_path_factory):
    book = Book(
        tmp_path_factory.mktemp("claims"),
        generate(6000, seed=6),
        data={"period": "year"},
        target=target("pure_premium", claims="claims", cap=60_000),
        model={"rounds": 8, "params": {"max_depth": 2, "eta": 0.2}},
    )
    book.publish()
    return book


@pytest.fixture
def priced(prices):
    with shap_assets.open(prices.file) as book:
        yield book


@pytest.fixture
def claimed(claims):
    with shap_assets.open(claims.file) as book:
        yield book
