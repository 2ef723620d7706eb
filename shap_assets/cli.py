"""The command line: arguments and printing. The work is done by api.py, book.py and answers.py."""

import argparse
import logging
import os
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, TextIO

from shap_assets import answers, api
from shap_assets.book import Book
from shap_assets.errors import UserError, plain_message
from shap_assets.logs import sent_to
from shap_assets.present import terminal
from shap_assets.present.wording import TERMS
from shap_assets.settings.location import DEFAULT_FILE, locate

SIDE = "a policy's id, a peer group's key or a SQL condition"


def say(text: str) -> None:
    print(text, flush=True)


def _show(warnings: TextIO, level: int, text: str) -> None:
    if level >= logging.WARNING:
        print(f"Warning: {text}", file=warnings, flush=True)
    else:
        say(text)


def _give(book: Book, answer: answers.Answer, args: argparse.Namespace) -> None:
    if args.out:
        book.write(args.out, terminal.csv_text(answer.rows).encode("utf-8-sig"))
    else:
        say(terminal.csv_text(answer.rows).removesuffix("\n") if args.csv else answer.text())


def demo(args: argparse.Namespace) -> None:
    """Write a synthetic property portfolio and refresh it."""
    file = api.demo(args.folder)
    with api.open(file) as book:
        say(f"\n{terminal.top_drivers(book.db)}\n\n{terminal.what_next(file)}")


def init(args: argparse.Namespace) -> None:
    """Draft a commented project file from a policy file."""
    api.init(**{key: value for key, value in vars(args).items() if key != "run"})


def refresh(args: argparse.Namespace) -> None:
    """Bring every table up to date and publish them."""
    api.refresh(args.project)


def ui(args: argparse.Namespace) -> None:
    """Serve Dagster's web UI and daemon on loopback, with the schedule running."""
    from shap_assets.defs.serving import serve

    serve([locate(file) for file in args.project or [None]], args.port)


def sql(args: argparse.Namespace) -> None:
    """Query the published database."""
    with api.open(args.project) as book:
        terminal.run_query(book.as_published, args.query, args.csv)


def explain(args: argparse.Namespace) -> None:
    """Say why a policy on the books, or each new risk in a file, has its price."""
    if (args.policy_id is None) == (args.quotes is None):
        raise UserError("give either a POLICY_ID or --quotes FILE")
    if args.quotes is None and (args.sheet or args.id):
        raise UserError("--sheet and --id go with --quotes")
    if args.set and (args.quotes or args.peers):
        raise UserError("--set compares one policy with itself, so it goes with neither --quotes nor --peers")
    with api.open(args.project) as book:
        if args.quotes is not None:
            answer = answers.quotes(book.db, args.quotes, args.peers, args.sheet, args.id, book.project_file)
        elif args.set:
            answer = answers.what_if(book.db, args.policy_id, args.set)
        else:
            answer = answers.policy(book.db, args.policy_id, args.peers)
        _give(book, answer, args)


def compare(args: argparse.Namespace) -> None:
    """Say why one policy or group is dearer than another."""
    with api.open(args.project) as book:
        _give(book, answers.comparison(book.db, args.a, args.b), args)


def report(args: argparse.Namespace) -> None:
    """Write one self-contained HTML report, or a hand-out for one group or policy."""
    with api.open(args.project) as book:
        book.report(args.out, group=args.group, policy=args.policy, peers=args.peers)


def export(args: argparse.Namespace) -> None:
    """Export factor tables for a committee, a rating engine or MLflow."""
    if args.run_id and args.format != "mlflow":
        raise UserError("--run-id goes with `export mlflow`")
    if args.risks and args.format != "csv":
        raise UserError("--risks goes with `export csv`")
    with api.open(args.project) as book:
        if args.format == "mlflow":
            book.log_to_mlflow(args.out, group=args.group, run_id=args.run_id)
        else:
            book.export(args.format, args.out, group=args.group, risks=args.risks)


def releases(args: argparse.Namespace) -> None:
    """List the releases."""
    say(terminal.releases_text(api.release_records(args.project)))


def rollback(args: argparse.Namespace) -> None:
    """Put an earlier release back, and hold it until the inputs change."""
    if not args.lift:
        api.rollback(args.project, args.release_id)
    elif api.lift_rollback(args.project):
        say("The next refresh publishes again")
    else:
        say("No rollback is being held")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="shap-assets", description="What drives the price, as tables in DuckDB.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(function: Any, **project: Any) -> Any:
        own = commands.add_parser(function.__name__, help=function.__doc__, description=function.__doc__)
        own.set_defaults(run=function)
        if function is not demo:
            about = f"the project file (default: $SHAP_ASSETS_PROJECT, else ./{DEFAULT_FILE})"
            about += ", or a published .duckdb file" if function in (sql, explain, compare, report, export) else ""
            own.add_argument("-p", "--project", metavar="FILE", help=about, **project)
        return own.add_argument

    def as_csv(add: Any) -> None:
        add("--csv", action="store_true", help="print CSV")
        add("--out", type=Path, metavar="FILE", help="write CSV")

    command(demo)("folder", nargs="?", type=Path, default=Path("demo"), metavar="DIR", help="default: demo")
    add = command(init)
    add("file", nargs="?", metavar="FILE", help="CSV, TSV, Excel, Parquet, DuckDB, SQLite, or a quoted glob")
    add("--url-env", metavar="NAME", help="in place of a file: the variable that holds a database's URL")
    add("--query", metavar="SQL", help="the query that selects the policies")
    add("--claims-file", metavar="FILE", help="a claims listing, with one row a claim")
    add("--kind", choices=list(TERMS))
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
    add("--peers", metavar="SIDE", help=f"start from these, and not from the whole book: {SIDE}")
    add("--set", action="append", metavar="COLUMN=V1,V2", help="price the policy with each value; may be repeated")
    add("--quotes", metavar="FILE", help="new risks, with the project's feature columns")
    add("--sheet", metavar="NAME", help="the sheet that holds the quotes")
    add("--id", metavar="COLUMN", help="the column that names each quote")
    as_csv(add)
    add = command(compare)
    add("a", metavar="A", help=SIDE)
    add("b", metavar="B", help="the side to start from")
    as_csv(add)
    add = command(report)
    add("--group", metavar="SIDE", help="a hand-out on just these policies: a peer group's key or a SQL condition")
    add("--policy", metavar="POLICY_ID", help="a hand-out on just this policy, against --peers")
    add("--peers", metavar="SIDE", help="a peer group's key or a SQL condition (default: all)")
    add("--out", type=Path, metavar="FILE")
    add = command(export)
    add("format", choices=["xlsx", "csv", "json", "mlflow"])
    add("--group", default="all", help="a peer group (default: all)")
    add("--out", metavar="PATH", help="a file; for json a folder; for mlflow a tracking URI")
    add("--risks", type=int, default=0, metavar="N", help="for csv: also N worked risks, to test a rating engine with")
    add("--run-id", help="an existing MLflow run to add to")
    command(releases)
    add = command(rollback)
    add("release_id", nargs="?", metavar="RELEASE_ID", help="default: the one before the live one")
    add("--lift", action="store_true", help="let the next refresh publish again")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    args = _parser().parse_args(argv)
    warnings = sys.stderr if "csv" in args else sys.stdout  # they must not land in a CSV
    try:
        with sent_to(partial(_show, warnings)):
            args.run(args)
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # such as `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except Exception as error:
        message = plain_message(error)
        if message is None:
            raise
        print(f"shap-assets: {message}", file=sys.stderr)
        return 1
    return 0
