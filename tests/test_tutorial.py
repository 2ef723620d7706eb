"""The tutorial's commands run as they are written, and show what it says that they do."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest

import shap_assets
from shap_assets.cli import main


def test_the_tutorial(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    text = (Path(__file__).parents[1] / "docs" / "tutorial.md").read_text()
    for language, block in re.findall(r"```(\w+)\n(.*?)```", text, re.S):
        if language == "toml":
            Path("review.toml").write_text(block)
            continue
        for program, *words in map(shlex.split, block.splitlines()):
            if program == "cd":
                monkeypatch.chdir(words[0])
            else:
                assert main(words) == 0 and len(capsys.readouterr().out) > 20, words

    with shap_assets.open() as book:
        wind = book.sql("FROM relativities WHERE feature = 'wind_cover' AND level = 'false'").set_index("peer_group")
        for group, truth in {"state=FL": np.exp(-0.51), "state=OH": np.exp(-0.06)}.items():
            assert wind.relativity[group] == pytest.approx(truth, abs=0.02)
        assert wind.ci_high["state=FL"] < wind.ci_low["state=OH"]
        assert book.sql("FROM rate_changes WHERE peer_group = 'state=FL'").rate_pct.mean() == pytest.approx(5, abs=1)
    with shap_assets.open("review.toml") as book:
        assert book.sql("FROM tariff WHERE factor = 'state' AND level = 'FL'").relativity.item() == pytest.approx(1.25)
    assert len(list(Path().glob("review-*.csv"))) == 2 and len(list(Path().glob("review-*.xlsx"))) == 1
