"""Tables as text and as CSV."""

import csv
import io
import re
import shlex
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from shutil import which
from typing import Any, TextIO

from shap_assets import sql

SHOWN_ROWS = 500


def _shown(value: Any) -> str:
    if isinstance(value, bytes):
        return f"({len(value):,} bytes)"
    if isinstance(value, float):
        return f"{value:.6g}" if abs(value) < 1e5 else f"{value:.0f}"
    return "NULL" if value is None else re.sub(r"[\x00-\x09\x0b-\x1f\x7f]", " ", str(value))


def table(header: Sequence[str], rows: Sequence[Sequence[Any]], right: Iterable[int] = ()) -> str:
    """Align numbers, and the columns in `right`, to the right."""
    from tabulate import tabulate

    numeric = {*right, *(at for row in rows for at, value in enumerate(row) if type(value) in (int, float))}
    align = ["right" if at in numeric else "left" for at in range(len(header))] if rows else None
    return tabulate([list(map(_shown, row)) for row in rows], header, disable_numparse=True, colalign=align)


def _inert(value: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    if isinstance(value, str) and re.match(r"[=+\-@\t\r']", value) and not re.fullmatch(r"[-+]?[\d.]+", value):
        return "'" + value
    return str(value).lower() if isinstance(value, bool) else value


def write_csv(stream: TextIO, rows: Iterable[Sequence[Any]]) -> None:
    csv.writer(stream, lineterminator="\n").writerows(map(_inert, row) for row in rows)


def csv_text(rows: Any) -> str:
    """Write a list of records, or an Arrow table."""
    stream = io.StringIO()
    if isinstance(rows, list):
        write_csv(stream, [list(rows[0]), *(list(record.values()) for record in rows)])
    else:
        write_csv(stream, [rows.column_names])
        columns = [own.to_pylist() if own.type == "double" else map(_inert, own.to_pylist()) for own in rows.columns]
        csv.writer(stream, lineterminator="\n").writerows(zip(*columns, strict=True))
    return stream.getvalue()


def run_query(db: sql.Connection, query: str, as_csv: bool) -> None:
    with sql.user_sql("the query"):
        result = db.execute(query)
        header = [column[0] for column in result.description or []]
        if as_csv:
            write_csv(sys.stdout, [header])
            while rows := result.fetchmany(10_000):
                write_csv(sys.stdout, rows)
            return
        rows = result.fetchmany(SHOWN_ROWS + 1)
    print(table(header, rows[:SHOWN_ROWS]))
    if len(rows) > SHOWN_ROWS:
        print(f"These are the first {SHOWN_ROWS} rows: --csv prints them all")
    elif not rows and re.search(r"_for\s*\(", query):
        print("No rows: a group under [peer_groups] min_policies is suppressed")


def top_drivers(db: sql.Connection) -> str:
    rows = db.execute(
        "SELECT feature, importance_within, importance FROM importance "
        "WHERE peer_group = 'all' ORDER BY rank_within LIMIT 6"
    ).fetchall()
    shares = [(feature, f"{within or 0:.1%}", f"{overall or 0:.1%}") for feature, within, overall in rows]
    return table(["Top drivers", "importance_within", "importance"], shares, right=(1, 2))


def what_next(project_file: Path) -> str:
    program = "shap-assets" if which("shap-assets") or not sys.argv[0].endswith("shap-assets") else sys.argv[0]
    project = f"-p {shlex.quote(str(project_file))}"
    commands = {
        "Why does this policy pay more than its peers?": "explain P-1042 --peers state=FL",
        "What would a higher deductible save?": "explain P-1042 --set deductible=25000,100000",
        "Why is Florida dearer than Texas?": "compare state=FL state=TX",
        "Did rates rise, or did the risks change?": "sql \"FROM rate_changes WHERE peer_group = 'state=FL'\"",
        "See the asset graph": "ui",
    }
    lines = [f"  {question}\n    {program} {words} {project}" for question, words in commands.items()]
    report = f"  Read the report\n    open {project_file.with_name('demo-report.html')} in a browser"
    return "\n".join(["Try next:", *lines, report])


def releases_text(releases: list[dict[str, Any]]) -> str:
    rows = [list((own | {"created_at": f"{own['created_at']:%Y-%m-%d %H:%M}"}).values()) for own in releases]
    return table(["release", "created (UTC)", "policies", "excluded", "status"], rows)
