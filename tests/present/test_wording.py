import numpy as np
import pytest

from shap_assets.present.wording import condition_words, group_words, level_words, rate_format, spelt


@pytest.mark.parametrize(
    ("label", "kind", "whole", "words"),
    [
        ("(-inf, 0]", "numeric", False, "up to 0"),
        ("(3.773389053, 4.281234567]", "numeric", False, "over 3.77 to 4.28"),
        ("(1250000, inf)", "numeric", True, "over 1,250,000"),
        ("(-2.5, 0.00001]", "numeric", False, "over −2.5 to 0.00001"),
        ("(17, 20]", "numeric", True, "18 to 20"),
        ("(1058, 1205]", "numeric", True, "1,059 to 1,205"),
        ("(2022, 2023]", "numeric", True, "2023"),
        ("(64.5, inf)", "numeric", True, "65 or over"),
        ("(1990.5, 2000]", "numeric", False, "over 1990.5 to 2000"),
        ("(0, 5]", "categorical", False, "(0, 5]"),
        ("true", "boolean", False, "yes"),
        ("(missing)", "numeric", True, "(missing)"),
    ],
)
def test_levels(label, kind, whole, words):
    assert level_words(label, kind, whole) == words


def test_rounding_keeps_numbers_apart_and_near():
    rng = np.random.default_rng(0)
    for _ in range(200):
        values = (10 ** rng.uniform(-8, 12) * (1 + rng.normal(0, 10 ** rng.uniform(-9, 0), 6))).tolist()
        read = {value: float(text.replace(",", "").replace("−", "-")) for value, text in spelt(values).items()}
        assert len(set(read.values())) == len(set(values))
        assert list(read.values()) == pytest.approx(list(read), rel=0.0051)


def test_groups():
    assert group_words("state=A%2C B,x=100%25") == "state: A, B; x: 100%"
    assert group_words("all") == "Whole book"


@pytest.mark.parametrize(
    ("condition", "words"),
    [
        ("State = 'O''Neil' AND \"sum\" >= 5000000", "state is O'Neil and sum is at least 5,000,000"),
        ("state NOT IN ('a', 'b') OR sum IS NULL", "state is none of (a, b) or sum is missing"),
        ("sum / 2 > 1", None),
        ("lower(state) = 'fl'", None),
        ("policy_id <> 'P-1'", None),
    ],
)
def test_conditions(condition, words):
    assert condition_words(condition, ["state", "sum"]) == words


@pytest.mark.parametrize(
    ("target", "rate", "text"),
    [("rate_on_line", 0.000592, "0.0592%"), ("frequency", 0.139, "13.90%"), ("premium", 12345.6, "12,346")],
)
def test_a_rate_has_three_digits(target, rate, text):
    assert format(rate, rate_format(target, rate)) == text
