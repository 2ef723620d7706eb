"""The command line. Each command imports what it needs, so that the quick ones stay quick."""

import argparse
import logging
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from shap_assets.errors import UserError, plain_message
from shap_assets.logs import sent_to
from shap_assets.settings.loading import load_project
from shap_assets.settings.location import DEFAULT_FILE, Location, locate
from shap_assets.settings.target import TARGET_KEYS
from shap_assets.store.files import sealed, write_output
from shap_assets.store.releases import Releases


def say(text: str) -> None:
    print(text, flush=True)


def _show(level: int, text: str) -> None:
    say(f"Warning: {text}" if level >= logging.WARNING else text)


def demo(args: argparse.Namespace) -> None:
    """Write a synthetic property portfolio and refresh it."""
    from shap_assets import refreshing
    from shap_assets.onboarding.demo import write_demo
    from shap_assets.present.terminal import top_drivers, what_next

    project = load_project(file := write_demo(args.folder))
    refreshing.refresh(project)
    with Releases(project.location).open() as db:
        say(f"\n{top_drivers(db)}\n\n{what_next(file)}")


def init(args: argparse.Namespace) -> None:
    """Draft a commented project file from a policy file."""
    from shap_assets.onboarding.draft import write_draft

    options = {key: value for key, value in vars(args).items() if value is not None}
    say(write_draft(args.file, args.project, options))


def refresh(args: argparse.Namespace) -> None:
    """Bring every table up to date and publish them."""
    from shap_assets import refreshing

    refreshing.refresh(load_project(args.project))


def ui(args: argparse.Namespace) -> None:
    """Serve Dagster's web UI and daemon on loopback, with the schedule running."""
    from shap_assets.defs.serving import serve

    serve([locate(file) for file in args.project or [None]], args.port)


def sql(args: argparse.Namespace) -> None:
    """Query the published database."""
    from shap_assets.present.terminal import run_query

    with Releases(locate(args.project)).open(as_published=True) as db:
        run_query(db, args.query, args.csv)


def explain(args: argparse.Namespace) -> None:
    """Say why a policy on the books, or each new risk in a file, has its price."""
    project = locate(args.project)
    if (args.policy_id is None) == (args.quotes is None):
        raise UserError("give either a POLICY_ID or --quotes FILE")
    if args.policy_id is not None and (args.csv or args.out):
        raise UserError("--csv and --out go with --quotes: for one policy, query explain_policy with `sql --csv`")
    with Releases(project).open() as db:
        if args.quotes is None:
            from shap_assets.present.waterfall import describe_policy

            say(describe_policy(db, args.policy_id))
            return
        from shap_assets.present.quotes import Quotes

        quotes = Quotes(db, load_project(args.project), args.quotes, args.sheet)
        if args.out:
            _write(project, {args.out: quotes.csv().encode("utf-8-sig")})
        else:
            say(quotes.csv().rstrip() if args.csv else quotes.text())


def report(args: argparse.Namespace) -> None:
    """Write one self-contained HTML report."""
    from shap_assets.present.report import render_report

    project = locate(args.project)
    with Releases(project).open() as db:
        _write(project, {args.out or project.report_path: sealed(render_report(db, project.state).encode())})


def export(args: argparse.Namespace) -> None:
    """Export factor tables for a committee, a rating engine or MLflow."""
    from shap_assets.present import exports

    project = locate(args.project)
    if args.run_id and args.format != "mlflow":
        raise UserError("--run-id goes with `export mlflow`")
    with Releases(project).open() as db:
        if args.format == "mlflow":
            from shap_assets.present.tracking import log_release

            say(
                f"Logged to MLflow run {log_release(db, load_project(args.project), args.group, args.run_id, args.out)}"
            )
        else:
            _write(project, exports.files(db, args.format, args.group, args.out and Path(args.out)))


def releases(args: argparse.Namespace) -> None:
    """List the releases."""
    from shap_assets.present.terminal import list_releases

    say(list_releases(Releases(locate(args.project))))


def rollback(args: argparse.Namespace) -> None:
    """Put an earlier release back, and hold it until the inputs change."""
    from shap_assets import refreshing

    if args.lift:
        say(
            "The next refresh publishes again" if refreshing.lift(locate(args.project)) else "No rollback is being held"
        )
    else:
        refreshing.rollback(locate(args.project), args.release_id)


def _write(project: Location, contents: dict[Path, bytes]) -> None:
    for path, content in contents.items():
        write_output(project.state, path, content)
        say(f"Wrote {path}")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="shap-assets", description="What drives the price, as tables in DuckDB.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(function: Any, **project: Any) -> Any:
        own = commands.add_parser(function.__name__, help=function.__doc__, description=function.__doc__)
        own.set_defaults(run=function)
        if function is not demo:
            about = f"the project file (default: $SHAP_ASSETS_PROJECT, else ./{DEFAULT_FILE})"
            own.add_argument("-p", "--project", metavar="FILE", help=about, **project)
        return own.add_argument

    command(demo)("folder", nargs="?", type=Path, default=Path("demo"), metavar="DIR", help="default: demo")
    add = command(init)
    add("file", nargs="?", metavar="FILE", help="CSV, TSV, Excel, Parquet, DuckDB, SQLite, or a quoted glob")
    add("--url-env", metavar="NAME", help="in place of a file: the variable that holds a database's URL")
    add("--query", metavar="SQL", help="the query that selects the policies")
    add("--claims-file", metavar="FILE", help="a claims listing, with one row a claim")
    add("--kind", choices=list(TARGET_KEYS))
    for key in ("premium", "limit", "claims", "exposure", "amount", "period"):
        add(f"--{key}", metavar="COLUMN")
    for key in ("id", "term"):
        add(f"--{key}", metavar="COLUMN", nargs="+")
    for key in ("sheet", "table", "encoding"):
        add(f"--{key}", metavar="NAME")
    add("--exposure-unit", choices=["years", "months", "weeks", "days"])
    add("--decimal", choices=[".", ","], metavar="MARK")
    add("--date-order", choices=["dmy", "mdy"])
    command(refresh)
    command(ui, action="extend", nargs="+")("--port", type=int, default=3000)
    add = command(sql)
    add("query", metavar="QUERY")
    add("--csv", action="store_true", help="print every row as CSV")
    add = command(explain)
    add("policy_id", nargs="?", metavar="POLICY_ID")
    add("--quotes", metavar="FILE", help="new risks, with the project's feature columns")
    add("--sheet", metavar="NAME", help="the sheet that holds the quotes")
    add("--csv", action="store_true", help="print the quotes as CSV")
    add("--out", type=Path, metavar="FILE", help="write the quotes as CSV")
    command(report)("--out", type=Path, metavar="FILE")
    add = command(export)
    add("format", choices=["xlsx", "csv", "json", "mlflow"])
    add("--group", default="all", help="a peer group (default: all)")
    add("--out", metavar="PATH", help="a file; for json a folder; for mlflow a tracking URI")
    add("--run-id", help="an existing MLflow run to add to")
    command(releases)
    add = command(rollback)
    add("release_id", nargs="?", metavar="RELEASE_ID", help="default: the one before the live one")
    add("--lift", action="store_true", help="let the next refresh publish again")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    args = _parser().parse_args(argv)
    try:
        with sent_to(_show):
            args.run(args)
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # such as `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except Exception as error:
        if (message := plain_message(error)) is None:
            raise
        print(f"shap-assets: {message}", file=sys.stderr)
        return 1
    return 0
