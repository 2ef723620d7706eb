"""What counts as a side, and what is refused."""

import pytest

from shap_assets import UserError
from shap_assets.comparing.sides import find_side


def test_a_side_is_an_id_a_key_or_a_condition(priced, prices):
    frame = prices.frame
    expected = {
        " P-1042 ": ("policy", frame.policy_no == "P-1042"),
        "state=FL": ("group", frame.state == "FL"),
        "monthly": ("group", frame.reason == "Monthly"),
        "state = 'FL' OR units > 200 -- a remark": ("condition", (frame.state == "FL") | (frame.units > 200)),
        "policy_id = 'P-1042'": ("condition", frame.policy_no == "P-1042"),
    }
    for text, (kind, members) in expected.items():
        side = find_side(priced.db, text)
        assert (side.kind, side.n_policies) == (kind, members.sum())
        assert side.columns(priced.db, "policy_id")[0].to_pylist() == list(frame.policy_no[members])


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("1042", "Ids look like P-1042"),  # SQL would take it for true
        ("state=fl", r"did you mean 'state=FL'"),
        ("unitz > 5", 'column "unitz" not found'),
        ("true); SELECT (true", "not a policy's id"),
        ("", "not a policy's id"),
        ("units < 0", "has 0 policies, under the minimum of 30"),
        ("client::INTEGER < 20", "has 60 policies of 20 policyholders, under the minimum of 30"),
        ("CAST(state AS INTEGER) = 1", "not valid SQL for this data"),
    ],
)
def test_a_bad_side_is_refused_with_the_cause(priced, text, named):
    with pytest.raises(UserError, match=named):
        priced.compare(text, "all")
    with pytest.raises(UserError, match=named):
        priced.explain("P-1042", peers=text)
