"""Time every command, macro and API call, and the refresh job launched in the UI, on projects of many shapes.

    python benchmarks/commands.py [POLICIES,FEATURES,GROUPS[,CATEGORIES] ...]

Books of up to 100,000 policies have default settings; larger ones fixed rounds and no refits. The job has a new
peer group to publish, so it does all but read, train and explain. Its time runs from its launch to its end.
"""

import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from itertools import count
from pathlib import Path
from urllib.request import Request, urlopen

from measure import command, header, row, timed, write_project

import shap_assets

SHAPES = ["2000,5,3", "2000,30,3", "2000,300,3", "200000,5,3", "2000000,5,3"]
SHAPES += ["100000,5,100", "100000,5,1000", "100000,5,3,2000", "100000,5,3,20000"]
TENTH = '"limit" % 10 = 0'
COMMANDS = {
    "refresh, with nothing to do": ["refresh"],
    "init": ["init", "policies.parquet", "-p", "draft.toml"],
    "sql": ["sql", "FROM importance"],
    "explain": ["explain", "7"],
    "explain --peers": ["explain", "7", "--peers", "peer=0"],
    "explain --set": ["explain", "7", "--set", "x4=-1,0,1"],
    "explain --quotes, 100": ["explain", "--quotes", "quotes.csv", "--csv"],
    "compare": ["compare", "x4 > 0", "x4 < 0"],
    "report": ["report", "--out", "again.html"],
    "report --group": ["report", "--group", TENTH],
    "report --policy": ["report", "--policy", "7", "--peers", "peer=0"],
    "export xlsx": ["export", "xlsx"],
    "export csv": ["export", "csv"],
    "export json": ["export", "json"],
    "export mlflow": ["export", "mlflow"],
    "releases": ["releases"],
}
MACROS = ["importance_for", "breakdowns_for", "relativities_for", "curves_for", "benchmarks_for"]
LAUNCH = """mutation($run: ExecutionParams!) {launchRun(executionParams: $run) {... on LaunchRunSuccess {run {id}}}}"""


def api_calls(book, quotes):
    file, folder, drafts = book.project_file, book.project_file.parent, count()
    return {
        **{macro: lambda macro=macro: book.sql(f"FROM {macro}({TENTH})") for macro in MACROS},
        "explain_policy": lambda: book.sql("FROM explain_policy('7')"),
        "book.explain": lambda: book.explain("7", peers="peer=0"),
        "book.what_if": lambda: book.what_if("7", {"x4": [-1, 0, 1]}),
        "book.compare": lambda: book.compare("x4 > 0", "x4 < 0"),
        "book.quote, 100": lambda: book.quote(quotes),
        "book.explanation": lambda: book.explanation(TENTH, against="peers"),
        "book.report": lambda: book.report(folder / "from_python.html"),
        "book.export, xlsx": lambda: book.export("xlsx", folder / "from_python.xlsx"),
        "book.log_to_mlflow": book.log_to_mlflow,
        "open": lambda: shap_assets.open(file).close(),
        "releases()": lambda: shap_assets.releases(file),
        "refresh(), with nothing to do": lambda: shap_assets.refresh(file),
        "init()": lambda: shap_assets.init(folder / "policies.parquet", folder / f"draft_{next(drafts)}.toml"),
    }


def job_in_the_ui(folder):
    """Launch the job as the UI's button does."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]

    def ask(query, **variables):
        body = json.dumps({"query": query, "variables": variables}).encode()
        request = Request(f"http://127.0.0.1:{port}/graphql", body, {"Content-Type": "application/json"})
        with suppress(OSError), urlopen(request) as answer:
            return json.load(answer).get("data")

    def until(query, ready):
        for _ in range(3000):
            if (data := ask(query)) and (found := ready(data)):
                return found
            time.sleep(0.5)
        raise TimeoutError(query)

    words = [sys.executable, "-m", "shap_assets", "ui", "--port", str(port)]
    server = subprocess.Popen(words, cwd=folder, start_new_session=True, stdout=subprocess.DEVNULL)
    try:
        nodes = "{assetNodes {partitionKeys repository {name location {name}}}}"
        node = until(nodes, lambda data: next((own for own in data["assetNodes"] if own["partitionKeys"]), None))
        file = folder / "shap_assets.toml"
        file.write_text(file.read_text() + '\n[peer_groups.named]\nnew = "x4 > 1"\n')
        ends = {"start": node["partitionKeys"][0], "end": node["partitionKeys"][-1]}
        tags = [{"key": f"dagster/asset_partition_range_{end}", "value": key} for end, key in ends.items()]
        selector = {"repositoryLocationName": node["repository"]["location"]["name"], "jobName": "refresh_bench"}
        selector["repositoryName"] = node["repository"]["name"]
        start = time.perf_counter()
        ask(LAUNCH, run={"selector": selector, "executionMetadata": {"tags": tags}})
        runs = "{runsOrError {... on Runs {results {status}}}}"
        ended = until(
            runs, lambda data: {run["status"] for run in data["runsOrError"]["results"]} & {"SUCCESS", "FAILURE"}
        )
        assert ended == {"SUCCESS"}
        return time.perf_counter() - start
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def time_all(shape, folder):
    rows, features, groups, *categories = map(int, shape.split(","))
    policies = write_project(folder, rows, features, groups, rows > 100_000, categories=next(iter(categories), None))
    quotes = policies[:100]
    quotes.to_csv(folder / "quotes.csv", index=False)
    first = command(folder, "refresh")
    print(shape, first.output, file=sys.stderr)
    times = {"first refresh": first.seconds, "of which fitting": first.fitting}
    times |= {name: command(folder, *words).seconds for name, words in COMMANDS.items()}
    with shap_assets.open(folder / "shap_assets.toml") as book:
        times |= {name: timed(call, 2) for name, call in api_calls(book, quotes).items()}
    times["the job, in the UI"] = job_in_the_ui(folder)
    times["rollback"] = command(folder, "rollback").seconds
    times["rollback --lift"] = command(folder, "rollback", "--lift").seconds
    print({name: round(seconds, 2) for name, seconds in times.items()}, file=sys.stderr, flush=True)
    return times


if __name__ == "__main__":
    shapes, results = sys.argv[1:] or SHAPES, []
    for shape in shapes:
        with tempfile.TemporaryDirectory() as scratch:
            results.append(time_all(shape, Path(scratch)))
    header("Seconds", *(shape.replace(",", ", ") for shape in shapes))
    for name in results[0]:
        row(name, *(times[name] for times in results))
    with tempfile.TemporaryDirectory() as scratch:
        print(f"\ndemo: {command(scratch, 'demo').seconds:.2f} s")
