"""A small bar chart in SVG, quick enough to draw for every peer group."""

import base64
from collections.abc import Sequence
from html import escape

import dagster as dg

MOST_BARS, LONGEST_LABEL = 24, 30
LEFT, WIDTH, RIGHT, TOP, STEP = 200, 260, 70, 26, 18  # pixels: labels, bars, values, the title, and each bar
INK, WARM = "#1f4e79", "#c8553d"


def bars(title: str, rows: Sequence[tuple[object, float | None]], form: str, origin: float = 0) -> dg.MetadataValue:
    """Draw each (label, value) as a bar from `origin`. A value of None is one that is suppressed."""
    if len(rows) > MOST_BARS:
        title, rows = f"{title} (the first {MOST_BARS} of {len(rows):,})", rows[:MOST_BARS]
    values = [origin, *(value for _, value in rows if value is not None)]
    low, span = min(values), max(values) - min(values) or 1

    def x(value: float) -> float:
        return round(LEFT + WIDTH * (value - low) / span, 1)

    marks = [f'<text x="8" y="16" font-weight="bold">{escape(title)}</text>']
    for at, (label, value) in enumerate(rows):
        y, text = TOP + STEP * at, str(label)
        text = text if len(text) <= LONGEST_LABEL else f"{text[:16]}…{text[-13:]}"
        marks.append(f'<text x="{LEFT - 8}" y="{y + 11}" text-anchor="end">{escape(text)}</text>')
        start, end = sorted([x(origin), x(origin if value is None else value)])
        colour = WARM if value is not None and value < origin else INK
        marks.append(f'<rect x="{start}" y="{y}" width="{max(end - start, 1):.1f}" height="14" fill="{colour}"/>')
        marks.append(
            f'<text x="{end + 5:.1f}" y="{y + 11}">{"too few" if value is None else format(value, form)}</text>'
        )
    size = f'width="{LEFT + WIDTH + RIGHT}" height="{TOP + STEP * len(rows) + 4}"'
    svg = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="11">'
        f'<rect {size} fill="white"/>{"".join(marks)}</svg>'
    )
    return dg.MetadataValue.md(f"![chart](data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()})")
