"""One HTML file on a release. It needs no network, and holds no policy's own figures."""

import json
from collections import defaultdict
from importlib.metadata import version
from math import exp
from pathlib import Path
from typing import Any

import jinja2

from shap_assets import sql
from shap_assets.present import charts
from shap_assets.present.findings import findings
from shap_assets.present.wording import TERMS, why_no_intervals
from shap_assets.store.files import atomic

MAX_ROWS = 100_000  # of results; past this, the smallest groups are left to SQL
FEATURES, LEVELS, PAIRS = 20, 30, 8  # the most that are drawn for a group

# The strongest features of each group, and their fullest levels.
_SHOWN = f"""SEMI JOIN (SELECT peer_group, feature FROM importance WHERE rank_within <= {FEATURES})
    USING (peer_group, feature)
    QUALIFY row_number() OVER (PARTITION BY peer_group, feature ORDER BY n_policies DESC, level) <= {LEVELS}"""
_QUERIES = {
    "benchmarks": "FROM benchmarks ORDER BY period NULLS LAST",
    "importance": """SELECT peer_group, feature, importance, importance_within, avg_impact, avg_impact_pct
        FROM importance ORDER BY rank_within""",
    "breakdowns": f"""SELECT peer_group, feature, level, min_value, max_value, avg_impact_pct, suppressed
        FROM breakdowns {_SHOWN}
        ORDER BY level = '(missing)', CASE WHEN kind = 'categorical' THEN -avg_impact END, level""",
    "relativities": f"""SELECT peer_group, feature, level, n_policies, weight, relativity, ci_low, ci_high,
        actual / predicted AS actual_over_expected, is_base, suppressed
        FROM relativities {_SHOWN} ORDER BY level_order""",
    "interactions": (
        "SELECT peer_group, feature_a, feature_b, share, mean_abs_interaction "
        f"FROM interactions WHERE rank <= {PAIRS} ORDER BY rank"
    ),
}


def _short(value: Any) -> Any:
    return float(f"{value:.7g}") if isinstance(value, float) else value


def _groups(db: sql.Connection, target: str, baseline: float) -> tuple[list[dict[str, Any]], dict[str, list[str]]]:
    """Each group with its rows of each table, and those tables' column names."""
    rows: dict[str, dict[str, list[dict[str, Any]]]] = defaultdict(lambda: defaultdict(list))
    columns = {}
    for table, query in _QUERIES.items():
        for row in sql.records(db, query):
            rows[row.pop("peer_group")][table].append(row)
            columns[table] = list(row)
    groups, room = sql.records(db, "FROM peer_groups"), MAX_ROWS
    for group in sorted(groups, key=lambda group: -group["n_policies"]):
        own = rows[group["peer_group"]]
        room -= sum(map(len, own.values()))
        if group["reason"]:
            group["findings"] = [f"This group is suppressed: it has {group['reason']}."]
        elif room < 0:
            group["findings"] = ["This group is left out to keep the report small. Its results are in the database."]
        else:
            group["findings"] = findings(group, own, TERMS[target], baseline)
            group["tables"] = {table: [list(map(_short, row.values())) for row in own[table]] for table in columns}
    return groups, columns


def _chart_library(state: Path) -> str:
    """Vega, bundled once since that takes two seconds."""
    file = state / f"vega-{version('vl-convert-python')}.js"
    if not file.exists():
        import vl_convert

        bundle = vl_convert.javascript_bundle()  # type: ignore[call-arg]
        with atomic(file) as partial:
            partial.write_text(bundle.replace("</script", r"<\/script"), "utf-8")
    return file.read_text("utf-8")


def render_report(db: sql.Connection, state: Path) -> str:
    (release,) = sql.records(db, "FROM release")
    target, params = release["target"], json.loads(sql.scalar(db, "SELECT params FROM model"))
    groups, columns = _groups(db, target, release["baseline"])
    metrics: dict[str, dict[str, float]] = defaultdict(dict)
    for split, metric, value in db.execute("FROM model_metrics").fetchall():
        metrics[split][metric] = value
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__), autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    environment.filters["number"] = lambda value, spec: "–" if value is None else format(value, spec)
    environment.globals["transposed"] = lambda grid: list(zip(*grid, strict=True))
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    tariff = defaultdict(list)
    for row in sql.records(db, "FROM tariff"):
        tariff[row["factor"]].append(row)
    return environment.get_template("report.html").render(
        release=release,
        terms=TERMS[target],
        baseline=exp(release["baseline"]),
        params=params,
        metrics=metrics,
        headline=groups[0]["findings"],
        groups=groups,
        exclusions=db.execute(
            "SELECT reason, count(*) FROM excluded_policies GROUP BY 1 ORDER BY 2 DESC, 1"
        ).fetchall(),
        features=sql.records(db, "FROM features ORDER BY position"),
        checks=sql.records(db, "FROM checks"),
        changes=sql.records(db, "FROM changes"),
        no_intervals=None if sql.scalar(db, "SELECT count(ci_low) FROM relativities") else why_no_intervals(params),
        tariff=tariff,
        fidelity=sql.records(db, "FROM tariff_summary")[0],
        limits={"features": FEATURES, "levels": LEVELS},
        chart_library=_chart_library(state),
        data={
            "groups": groups,
            "columns": columns,
            "charts": charts.definitions(target),
            "lift": sql.records(db, "FROM lift"),
            "terms": TERMS[target]._asdict(),
            "features": FEATURES,
        },
    )
