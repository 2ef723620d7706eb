"""Assemble a page from its template, its figures and the scripts that draw them."""

import json
import re
import tomllib
from functools import cache
from math import exp
from pathlib import Path
from typing import Any

import jinja2

from shap_assets import sql
from shap_assets.present.report import book
from shap_assets.present.report.groups import Embedded, embed
from shap_assets.present.report.packing import size
from shap_assets.present.scope import Scope
from shap_assets.present.wording import condition_words, group_words, why_no_intervals
from shap_assets.sql import Row

FOLDER = Path(__file__).with_name("page")
MOST_BYTES, FRAME_BYTES = 9_800_000, 150_000  # of a page, and of its words, style and scripts


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(FOLDER), autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    environment.filters["number"] = format
    environment.globals["file"] = lambda name: (FOLDER / name).read_text("utf-8")
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    return environment


def render(template: str, scope: Scope, data: Row, embedded: Embedded | None = None, **values: Any) -> str:
    """`data` and `embedded` are for the scripts, and `values` for the template."""
    release = scope.release
    data = data | {
        "project": release["project"],
        "target": release["target"],
        "terms": scope.terms._asdict() | {"format": scope.rate_format},
        "minimum": scope.minimum,
        "minimumGroup": release["min_policies"],
        "cap": tomllib.loads(release["project_file"])["target"].get("cap"),
        "fromShap": release["format_version"] == 1,
    }
    if embedded:
        data |= {"columns": embedded.columns, "features": embedded.features}
    made = release["created_at"]
    return (
        _templates()
        .get_template(template)
        .render(
            release=release,
            date=f"{made.day} {made:%B %Y}",
            terms=scope.terms,
            from_shap=release["format_version"] == 1,
            warnings=book.checks(scope, passed=False),
            data=data,
            packed=embedded.groups if embedded else {},
            **values,
        )
    )


def described(scope: Scope, condition: str) -> str | None:
    """A condition in English, if it is simple and names no policy."""
    columns = set(scope.db.sql("FROM policies").columns) - {"policy_id"}
    return condition_words(condition, columns)


def about(scope: Scope, key: str, definition: str) -> str:
    """Who is in a peer group, where its name does not say."""
    if key == "holdout":
        return "The policies that were kept back to test the model."
    if key == "all" or "=" in key:
        return ""
    words = described(scope, definition)
    return f"Policies where {words}." if words else ""


def _names_a_number(group: Row) -> bool:
    """Whether a group is one value of a number, which may be somebody's own if the group is suppressed."""
    return "=" in group["peer_group"] and bool(re.search(r'" = -?\d', group["definition"]))


def render_report(db: sql.Connection) -> str:
    """The report on every peer group, the tariff, the model's quality and the data."""
    with Scope(db) as scope:
        return _report(scope)


def _report(scope: Scope) -> str:
    db = scope.db
    listed = [row for row in sql.records(db, "FROM peer_groups") if not (row["reason"] and _names_a_number(row))]
    groups = [
        {
            "key": row["peer_group"],
            "name": group_words(row["peer_group"]),
            "about": about(scope, row["peer_group"], row["definition"]),
            "suppressed": bool(row["reason"]),
        }
        for row in listed
    ]
    by_size = sorted((row for row in listed if not row["reason"]), key=lambda row: -row["n_policies"])
    params = json.loads(sql.scalar(db, "SELECT params FROM model"))
    (summary,) = sql.records(db, "FROM tariff_summary")
    has_intervals = sql.scalar(db, "SELECT count(ci_low) FROM relativities WHERE peer_group = 'all'")
    items, show_loading = book.reconciliation(scope)
    data = {
        "groups": groups,
        "baseline": exp(scope.release["baseline"]),
        "tariff": book.tariff(scope),
        "summary": summary,
        "average": by_size[0]["predicted"],
        "lift": book.lift(scope),
        "doubleLift": book.double_lift(scope),
        "metrics": book.metrics(scope),
        "loaded": scope.release["loading"] != 1,
        "ownModel": "path" in params,
        "noIntervals": None if has_intervals else why_no_intervals(params),
    }
    room = MOST_BYTES - FRAME_BYTES - size(data)
    return render(
        "report.html",
        scope,
        data,
        embed(scope, [row["peer_group"] for row in by_size], room),
        summary=summary,
        reconciliation=items,
        loading=scope.release["loading"] if show_loading else None,
        excluded={name: book.exclusions(scope, f"excluded_{name}") for name in ("policies", "claims")},
        features=scope.features,
        passed=book.checks(scope, passed=True),
        changes=book.changes(scope),
    )
