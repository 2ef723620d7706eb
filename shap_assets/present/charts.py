"""The one set of charts, as Vega-Lite. The report draws them in the browser, and Dagster shows them as PNG.

Each takes the rows of the table of its name, in the order in which to show them.
"""

from typing import Any

from shap_assets.present.wording import TERMS

Spec = dict[str, Any]

INK, WARM, PALE, GREY = "#1f4e79", "#c8553d", "#dde3ea", "#8a97a6"
_CONFIG = {
    "font": "Helvetica, Arial, sans-serif",
    "view": {"stroke": None},
    "axis": {
        "labelFontSize": 11,
        "titleFontSize": 11,
        "titleFontWeight": "normal",
        "gridColor": "#eef1f4",
        "labelLimit": 170,
    },
    "legend": {"orient": "top", "title": None, "labelFontSize": 11, "labelLimit": 300},
    "title": {"anchor": "start", "fontSize": 13},
}
_SIGNED = {"condition": {"test": "datum.avg_impact_pct >= 0", "value": WARM}, "value": INK}


def _number(field: str, title: str | None = None, **more: Any) -> Spec:
    return {"field": field, "type": "quantitative", "title": title, **more}


def _label(field: str, title: str | None = None, **more: Any) -> Spec:
    return {"field": field, "type": "nominal", "title": title, "sort": None, **more}


def _series(names: dict[str, str], colours: list[str]) -> tuple[list[Spec], Spec]:
    """Fold columns into named series, and colour them."""
    transform: list[Spec] = [{"fold": list(names)}, {"calculate": f"{names}[datum.key]", "as": "series"}]
    return transform, {
        "field": "series",
        "type": "nominal",
        "scale": {"domain": list(names.values()), "range": colours},
    }


def _actual_and_model(x: Spec, target: str, first: list[Spec]) -> Spec:
    transform, colour = _series({"actual": "Actual", "predicted": "Model"}, [WARM, INK])
    terms = TERMS[target]
    y = _number("value", terms.rate.capitalize(), axis={"format": terms.format.replace("%", "~%")})
    return {
        "height": 200,
        "transform": first + transform,
        "mark": {"type": "line", "point": True, "tooltip": True},
        "encoding": {"x": x | {"axis": {"labelAngle": 0}}, "y": y, "color": colour},
    }


def _rows(**spec: Any) -> Spec:
    return {"height": {"step": 19}, **spec}


def _importance() -> Spec:
    names = {"importance_within": "Within the group", "importance": "Against the whole book"}
    transform, colour = _series(names, [INK, "#a9bdd1"])
    return {
        "height": {"step": 9},
        "transform": transform,
        "mark": {"type": "bar", "tooltip": True},
        "encoding": {
            "y": _label("feature"),
            "yOffset": _label("series"),
            "x": _number("value", "Share of the total effect", axis={"format": ".0%", "tickCount": 6}),
            "color": colour,
        },
    }


def _breakdowns() -> Spec:
    low, high = (f"format(datum.{end}_value, '.7~r')" for end in ("min", "max"))
    span = f"' (' + {low} + (datum.min_value < datum.max_value ? ' to ' + {high} : '') + ')'"
    label = f"datum.level + (datum.suppressed ? ' (too few)' : isValid(datum.min_value) ? {span} : '')"
    return _rows(
        transform=[{"calculate": label, "as": "label"}],
        mark={"type": "bar", "tooltip": True, "invalid": "break-paths-show-domains"},
        encoding={
            "y": _label("label"),
            "x": _number("avg_impact_pct", "Effect against the baseline (%)", scale={"domain": {"unionWith": [-5, 5]}}),
            "color": _SIGNED,
        },
    )


def _relativities(target: str) -> Spec:
    scale = {"zero": False, "padding": 12, "domain": {"unionWith": [0.95, 1.05]}}  # so that no effect looks like none
    tooltip = [
        _label("level", "Level"),
        *(_number(name, name, format=".3f") for name in ("relativity", "ci_low", "ci_high")),
    ]
    weight = _number(
        "weight",
        TERMS[target].weight.capitalize(),
        axis={"orient": "right", "grid": False, "format": "~s", "labelColor": GREY, "titleColor": GREY, "tickCount": 4},
    )
    factors = [
        {"mark": {"type": "rule", "color": GREY, "strokeDash": [3, 3]}, "encoding": {"x": None, "y": {"datum": 1}}},
        {
            "mark": {"type": "rule", "color": INK, "strokeWidth": 2},
            "encoding": {"y": _number("ci_low", "Relativity"), "y2": {"field": "ci_high"}},
        },
        {
            "mark": {"type": "circle", "size": 45, "color": INK, "opacity": 1},
            "encoding": {
                "y": _number("relativity", "Relativity", scale=scale, axis={"orient": "left"}),
                "tooltip": tooltip,
            },
        },
    ]
    return {
        "height": 170,
        "transform": [{"calculate": "datum.level + (datum.suppressed ? ' (too few)' : '')", "as": "label"}],
        "encoding": {"x": _label("label", axis={"labelAngle": -35, "labelLimit": 120})},
        "layer": [
            {"mark": {"type": "bar", "color": PALE, "invalid": "break-paths-show-domains"}, "encoding": {"y": weight}},
            {"layer": factors},
        ],
        "resolve": {"scale": {"y": "independent"}},
    }


def _bridge() -> Spec:
    """Takes rows of `importance`: each feature's mean effect, compounded from the baseline."""
    return _rows(
        transform=[
            {"window": [{"op": "sum", "field": "avg_impact", "as": "total"}]},
            {"calculate": "100 * (exp(datum.total) - 1)", "as": "end"},
            {"calculate": "100 * (exp(datum.total - datum.avg_impact) - 1)", "as": "start"},
            {"calculate": "max(datum.start, datum.end)", "as": "far"},
            {"calculate": "format(datum.avg_impact_pct, '+.1f') + '%'", "as": "text"},
        ],
        encoding={"y": _label("feature")},
        layer=[
            {
                "mark": "bar",
                "encoding": {
                    "x": _number("start", "Running total against the baseline (%)"),
                    "x2": {"field": "end"},
                    "color": _SIGNED,
                },
            },
            {
                "mark": {"type": "text", "align": "left", "dx": 4, "fontSize": 10},
                "encoding": {"x": _number("far", "Running total against the baseline (%)"), "text": {"field": "text"}},
            },
        ],
    )


def _interactions() -> Spec:
    return _rows(
        transform=[{"calculate": "datum.feature_a + ' × ' + datum.feature_b", "as": "pair"}],
        mark={"type": "bar", "color": INK, "tooltip": True},
        encoding={"y": _label("pair"), "x": _number("share", "Share of all interaction", axis={"format": ".0%"})},
    )


def definitions(target: str) -> dict[str, Spec]:
    # The row for all periods is drawn only where there is no other.
    periods: list[Spec] = [
        {"joinaggregate": [{"op": "count", "as": "rows"}]},
        {"filter": "isValid(datum.period) || datum.rows == 1"},
        {"calculate": "isValid(datum.period) ? datum.period : 'All'", "as": "when"},
    ]
    specs = {
        "lift": _actual_and_model(_label("decile", "Holdout, in tenths by predicted rate"), target, []),
        "benchmarks": _actual_and_model(_label("when"), target, periods),
        "importance": _importance(),
        "breakdowns": _breakdowns(),
        "relativities": _relativities(target),
        "bridge": _bridge(),
        "interactions": _interactions(),
    }
    return {name: {"width": 420, "config": _CONFIG, **spec} for name, spec in specs.items()}


def filled(name: str, rows: list[dict[str, Any]], target: str, title: str | None = None) -> Spec:
    return definitions(target)[name] | {"data": {"values": rows}} | ({"title": title} if title else {})


def png(spec: Spec) -> bytes:
    import vl_convert

    return vl_convert.vegalite_to_png(spec, scale=1.5, allowed_base_urls=[])
