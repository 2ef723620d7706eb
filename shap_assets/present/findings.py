"""A peer group's top findings, in plain sentences."""

import re
from math import exp
from typing import Any

from shap_assets.present.wording import Terms

Rows = list[dict[str, Any]]


def _listed(words: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def _in_words(level: str) -> str:
    if not (band := re.fullmatch(r"\((-inf|-?[\d.]+), (inf|-?[\d.]+)[])]", level)):
        return level
    low, high = (f"{x:,.0f}" if abs(x) >= 1e4 else f"{x:g}" for x in map(float, band.groups()))
    return f"up to {high}" if low == "-inf" else f"over {low}" if high == "inf" else f"over {low} up to {high}"


def findings(group: dict[str, Any], tables: dict[str, Rows], terms: Terms, baseline: float) -> list[str]:
    importance, sentences = tables["importance"], []
    if drivers := [row for row in importance[:3] if (row["importance_within"] or 0) >= 0.005]:
        shares = _listed([f"{row['feature']} ({row['importance_within']:.0%})" for row in drivers])
        where = "across the book" if group["peer_group"] == "all" else "within this group"
        sentences.append(f"Differences in {terms.rate} {where} come most from {shares}.")
        levels = [
            row for row in tables["relativities"] if row["feature"] == drivers[0]["feature"] and row["relativity"]
        ]
        if len(levels) > 1:
            low, *_, high = sorted(levels, key=lambda row: row["relativity"])
            sentences.append(
                f"The relativity for {high['feature']} {_in_words(high['level'])} is "
                f"{high['relativity'] / low['relativity']:.2f} times that for {_in_words(low['level'])}."
            )
    else:
        sentences.append("The model finds no differences between these policies.")

    total = sum(row["avg_impact"] for row in importance)
    if group["peer_group"] != "all" and abs(total) >= 0.01:
        chief = max(importance, key=lambda row: row["avg_impact"] * total)
        sentences.append(
            f"A typical policy here is modelled at {exp(baseline + total):{terms.format}}, {abs(exp(total) - 1):.0%} "
            f"{'above' if total > 0 else 'below'} the baseline of {exp(baseline):{terms.format}}. "
            f"The largest part of that is {chief['feature']} ({chief['avg_impact_pct']:+.0f}%)."
        )
    sentences.append(
        f"Actual {terms.rate} averages {group['actual']:{terms.format}} against the model's "
        f"{group['predicted']:{terms.format}}: actual over expected is {group['actual'] / group['predicted']:.2f}."
    )
    return sentences
