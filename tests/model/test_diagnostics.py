"""Features that leak the outcome, and features that repeat one another."""

import numpy as np
import pandas as pd
import pytest
from support import Book, target

from shap_assets.errors import UserError


@pytest.fixture
def frame():
    rng, n = np.random.default_rng(0), 2000
    frame = pd.DataFrame({"age": rng.integers(18, 80, n), "size": rng.lognormal(0, 1.2, n), "exposure": 1.0})
    frame["claims"] = rng.poisson(0.1 * frame["size"] * np.exp(frame.age / 80))
    frame["claim_amount"] = frame.claims * rng.lognormal(7, 1, n)
    frame["premium"] = 100 * np.exp(frame.age / 40 + rng.normal(0, 0.2, n))
    return frame.assign(coverage_limit=1e4, postcode=rng.integers(1500, size=n), zone=rng.choice(list("ABCD"), n))


def project(folder, frame, kind, numeric=(), categorical=()):
    features = {"numeric": ["age", "size", *numeric], "categorical": ["zone", "postcode", *categorical], "boolean": []}
    return Book(folder, frame, data={"id": None}, target=target(kind), features=features, peer_groups={"by": []})


@pytest.mark.parametrize("kind", ["rate_on_line", "frequency", "severity"])
def test_honest_features_pass(tmp_path, frame, kind):
    book = project(tmp_path, frame, kind)
    assert all(
        book.result(name).passed for name in ("no_feature_leaks", "no_feature_is_suspect", "no_features_are_twins")
    )


def test_a_leak_stops_the_release(tmp_path, frame):
    with pytest.raises(UserError, match="'paid' tells which policies have claims"):
        project(tmp_path, frame.assign(paid=frame.claim_amount), "frequency", ["paid"]).publish()


@pytest.mark.parametrize(
    ("kind", "check", "listed", "values"),
    [
        ("pure_premium", "no_feature_leaks", "categorical", lambda d: d.zone.where(d.claims > 0)),
        ("pure_premium", "no_feature_leaks", "categorical", lambda d: d.index.astype(str).where(d.claims > 0, "none")),
        ("severity", "no_feature_leaks", "numeric", lambda d: 0.9 * d.claim_amount),
        ("frequency", "no_feature_is_suspect", "numeric", lambda d: d.claim_amount * (d.zone < "C")),
        ("rate_on_line", "no_feature_is_suspect", "numeric", lambda d: (0.12 * d.premium).round(2)),
    ],
)
def test_a_leak_is_named(tmp_path, frame, kind, check, listed, values):
    verdict = project(tmp_path, frame.assign(extra=values), kind, **{listed: ["extra"]}).result(check)
    assert not verdict.passed
    assert "'extra'" in verdict.message and verdict.value == 1


def test_twins_are_named(tmp_path, frame):
    frame = frame.assign(born=2026 - frame.age - frame.index % 2, area=frame.zone.str.lower())
    frame["band"] = pd.qcut(frame["size"], 6, labels=list("FACEDB"))
    verdict = project(tmp_path, frame, "rate_on_line", ["born"], ["area", "band"]).result("no_features_are_twins")
    assert "'age' and 'born'; 'area' and 'zone'; 'band' and 'size'." in verdict.message
