"""What the report and the hand-outs hold, embedded figures included."""

import json
import re
import shutil

import duckdb
import numpy as np
import pytest
from support import Book, target

from shap_assets.errors import UserError
from shap_assets.onboarding.demo import generate
from shap_assets.present.report import render_group, render_policy, render_report
from shap_assets.present.report.levels import number_names
from shap_assets.sql import scalar
from shap_assets.store.opening import open_release


def embedded(page):
    """The page's own figures, and each group's tables."""
    found = dict(re.findall(r'<script id="([\w-]+)" type="application/json">(.*?)</script>', page, re.DOTALL))
    data = json.loads(found.pop("figures"))
    return data, {data["groups"][int(name[6:])]["key"]: json.loads(text) for name, text in found.items()}


def levels(page, group, feature):
    data, groups = embedded(page)
    ((position, own),) = ((at, own) for at, own in enumerate(data["features"]) if own["name"] == feature)
    rows = [dict(zip(data["columns"]["levels"], row, strict=False)) for row in groups[group][f"levels {position}"]]
    return {own["levels"].get(str(row["level"]), [None])[0]: row for row in rows}


def holds(page, *numbers):
    """Those of the numbers that are on the page, with commas or without."""
    return [number for number in numbers if re.search(rf"(?<![\d.])({number}|{number:,})(?!\d)", page)]


@pytest.fixture(scope="module")
def book(tmp_path_factory):
    """Two clients hold all 40 policies of one carrier. Others each have a value that nobody shares."""
    frame = generate(1500)
    frame["client"] = np.where(frame.index < 40, frame.index % 2, frame.index)
    frame.loc[:39, ["carrier", "state"]] = "Zed Re", "TX"
    frame.loc[100, ["units", "deductible", "stories"]] = 987654, 876543, 765432
    frame.loc[101, "year_built"] = -654321
    frame["in_force"] = frame.premium.mask(frame.index == 102, 5432109)
    book = Book(
        tmp_path_factory.mktemp("private"),
        frame,
        data={"split_by": "client", "period": "year"},
        features={"numeric": ["units", "year_built", "deductible", "stories"], "categorical": ["state", "carrier"]},
        peer_groups={"by": ["state", "deductible"], "named": {"secret_segment": "units > 100"}},
        tariff={"current_premium": "in_force"},
    )
    book.publish()
    return book


@pytest.fixture
def db(book):
    with open_release(book.database) as db:
        yield db


def test_no_page_has_anybodys_extreme(db):
    for page in (
        render_report(db),
        render_group(db, "all"),
        render_group(db, "true"),
        render_policy(db, "P-1500", "all"),
    ):
        assert not holds(page, 987654, 876543, 765432, 654321, 5432109, 988000, 877000, 765000, 654000)
        assert set(re.findall(r"P-\d+", page)) <= {"P-1500"}
    assert holds(render_policy(db, "P-1101", "all"), 987654)  # its own


def test_a_level_of_two_policyholders_has_a_count_and_a_tariff_factor(db):
    page = render_report(db)
    for group in ("all", "state=TX"):
        assert set(levels(page, group, "carrier")["Zed Re"]) == {"level", "policies"}
        assert levels(page, group, "carrier")["Bluestem"]["actual"] > 0
    (table,) = (table for table in embedded(page)[0]["tariff"] if table["features"] == ["carrier"])
    factor = scalar(db, "SELECT relativity FROM tariff WHERE factor = 'carrier' AND level = 'Zed Re'")
    assert table["rows"][-1][:3] == ["Zed Re", 40, round(factor, 3)]
    assert "Zed Re" not in render_group(db, "state=TX")


def test_format_1_is_suppressed_by_policyholders_too(tmp_path):
    frame = generate(600)
    frame.loc[:39, ["construction", "deductible", "year"]] = "Straw", 777, 2015
    book = Book(tmp_path / "book", frame, data={"period": "year"}, peer_groups={"by": []})
    book.publish()
    copy = shutil.copyfile(book.database, tmp_path / "old.duckdb")
    with duckdb.connect(copy) as db:
        assert levels(render_report(db), "all", "construction")["Straw"]["actual"] > 0
        db.execute("UPDATE release SET format_version = 1; UPDATE __book SET __unit = __row % 2 WHERE __row < 40")
        for page, key in ((render_report(db), "all"), (render_group(db, "units > 0"), "own")):
            assert all(
                "actual" not in row or row["policies"] != 40 for row in levels(page, key, "construction").values()
            )
            assert "777" not in levels(page, key, "deductible")
            assert embedded(page)[1][key]["benchmarks"][0] == [2015, 40]


def test_a_hand_out_holds_nothing_of_any_other_group(book, db):
    others = {*book.frame.state} - {"CA"}
    baseline = scalar(db, "SELECT exp(baseline) FROM release")
    policy = book.frame.policy_no[book.frame.state == "CA"].iloc[0]
    sides = ["state=CA", "state = 'CA' AND policy_id <> 'P-1002'"]
    for page in [*(render_group(db, side) for side in sides), *(render_policy(db, policy, side) for side in sides)]:
        assert not others & set(re.findall(r"\b[A-Z]{2}\b", page))
        assert "secret_segment" not in page and "P-1002" not in page and "1,500" not in page
        data, groups = embedded(page)
        assert len(groups) <= 1 and not {"baseline", "tariff", "lift", "metrics", "average"} & set(data)
        assert not {"shap", "importance"} & set(data.get("columns", {}).get("importance", ()))
        assert str(baseline) not in page
    assert not db.sql("FROM duckdb_views() WHERE view_name LIKE '__page%'").fetchall()


@pytest.mark.parametrize("side", ["P-1200", "policy_id = 'P-1200'", "carrier = 'Zed Re'"])
def test_a_hand_out_on_too_few_is_refused(db, side):
    for render in (lambda: render_group(db, side), lambda: render_policy(db, "P-1042", side)):
        with pytest.raises(UserError, match=r"is one policy|2 policyholders"):
            render()


def test_small_bands_and_tenths_have_no_figures(tmp_path):
    frame = generate(300)
    frame["client"] = frame.index // 6
    frame = frame.groupby("client").transform("first").assign(client=frame.client, policy_no=frame.policy_no)
    book = Book(
        tmp_path / "book",
        frame.assign(in_force=frame.premium),
        data={"split_by": "client"},
        model={"holdout": 0.5, "rounds": 3},
        tariff={"current_premium": "in_force"},
        peer_groups={"by": []},
    )
    book.publish()
    assert book.value("SELECT max(n_policies) FROM lift") >= 10
    with open_release(book.database) as db:
        data, groups = embedded(render_report(db))
    tenths = data["lift"] + data["doubleLift"]
    assert any(10 <= row["policies"] < 60 for row in tenths)
    assert all(row["actual"] is None for row in tenths if row["policies"] < 60)  # ten clients have 60 rows
    bands = [dict(zip(data["columns"]["dislocation"], row, strict=False)) for row in groups["all"]["dislocation"]]
    assert any(10 <= band["policies"] < 60 for band in bands)
    assert all(("current" in band) == (band["policies"] >= 60) for band in bands)


def test_one_large_loss_cannot_be_read_off_the_reconciliation(tmp_path):
    frame = generate(1500)
    frame["claim_amount"] = frame.claim_amount.clip(upper=90_000)
    frame.loc[7, ["claims", "claim_amount"]] = 1, 7_754_321
    book = Book(
        tmp_path / "book", frame, target=target("pure_premium", claims="claims", cap=100_000), model={"rounds": 2}
    )
    book.publish()
    with open_release(book.database) as db:
        page = render_report(db)
    modelled, loading = book.query("SELECT amount, loading FROM reconciliation, release WHERE item = 'modelled'").iloc[
        0
    ]
    assert f"{frame.claim_amount.sum():,.2f}" in page
    assert not holds(page, 7654321) and f"{modelled:,.2f}" not in page and f"by {loading:.3f}" not in page


def test_the_edge_of_a_thin_tail_is_left_unsaid():
    bands = [("(-inf, 3.5]", True), ("(3.5, 9]", False), ("(9, 20]", False), ("(20, inf)", True), ("(missing)", True)]
    assert [name[0] for name in number_names(bands, whole=False)] == [
        "lowest values",
        "up to 9, but for the lowest",
        "over 9, but for the highest",
        "highest values",
        "(missing)",
    ]
