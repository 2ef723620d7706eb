"""Time reading and cleaning against the plainest way to load the same rows.

    python benchmarks/reading.py [files] [wide] [postgres] [memory]

Each is the best of three. `postgres` starts a server of its own.
"""

import io
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
from measure import header, row, write_project

from shap_assets.onboarding.demo import generate
from shap_assets.portfolio.cleaning import clean
from shap_assets.reading.snapshot import take
from shap_assets.settings.data import Data
from shap_assets.settings.loading import load_project

MILLION = 1_000_000
COLUMNS = "Ours (s)", "Peer (s)", "Ratio", "Our CPU (s)", "Peer's CPU (s)"


def compare(name, ours, peer):
    def timed(function):
        start, cpu = time.perf_counter(), time.process_time()
        function()
        return time.perf_counter() - start, time.process_time() - cpu

    runs = [(*timed(ours), *timed(peer)) for _ in range(3)]
    seconds, cpu, peer_seconds, peer_cpu = map(min, zip(*runs, strict=True))
    row(name, seconds, peer_seconds, seconds / peer_seconds, cpu, peer_cpu)


def plan_of(folder):
    return load_project(folder / "shap_assets.toml").column_plan


def against_duckdb(name, plan):
    load = f"CREATE TABLE t AS FROM '{plan.folder / plan.data.path}'"
    compare(name, lambda: clean(plan), lambda: duckdb.connect().execute(load))


def files(root):
    header("1M rows of 19 columns, against DuckDB's load", *COLUMNS)
    for kind in ("parquet", "csv"):
        write_project(root, MILLION, file=f"policies.{kind}")
        against_duckdb(kind, plan_of(root))


def wide(root):
    header("200 rows, against DuckDB's load", *COLUMNS)
    write_project(root, 200, features=500, file="policies.csv")
    against_duckdb("500 features", plan_of(root))
    write_project(root, 200, file="policies.csv")
    conditions = {f"group_{at}": f"x5 > {at / 100}" for at in range(100)}
    against_duckdb("100 named groups", plan_of(root).model_copy(update={"group_conditions": conditions}))


def postgres(root):
    import psycopg

    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    from postgres_server import running

    book = pa.table(generate(MILLION))
    kinds = {"int64": "bigint", "double": "numeric(14, 2)", "bool": "boolean"}
    columns = ", ".join(f"{field.name} {kinds.get(str(field.type), 'text')}" for field in book.schema)
    pyarrow.csv.write_csv(book, root / "book.csv")
    with running() as url, psycopg.connect(url, autocommit=True) as db:
        db.execute(f"CREATE TABLE policies ({columns})")
        with db.cursor().copy("COPY policies FROM STDIN (FORMAT csv, HEADER)") as copy:
            copy.write((root / "book.csv").read_bytes())
        db.execute("VACUUM policies")

        def copied():
            text = io.BytesIO()
            with db.cursor().copy("COPY policies TO STDOUT (FORMAT csv, HEADER)") as copy:
                for block in copy:
                    text.write(block)
            return pyarrow.csv.read_csv(pa.BufferReader(text.getbuffer()))

        def piped():
            command = ["psql", url, "-c", "COPY policies TO STDOUT (FORMAT csv, HEADER)"]
            with subprocess.Popen(command, stdout=subprocess.PIPE) as psql:
                return pyarrow.csv.read_csv(psql.stdout)

        os.environ["POLICIES_URL"] = url
        origin = Data(url_env="POLICIES_URL", query="SELECT * FROM policies")
        header("1M rows of 19 columns, fetched and fingerprinted, against COPY read by pyarrow", *COLUMNS)
        compare("COPY through psycopg", lambda: take(root, origin, "UTC"), copied)
        compare("COPY through psql", lambda: take(root, origin, "UTC"), piped)


def memory(root):
    write_project(root, MILLION)
    part = pq.read_table(root / "policies.parquet")
    with pq.ParquetWriter(root / "policies.parquet", part.schema) as writer:
        for at in range(10):
            ids = pa.array(part["policy_no"].to_numpy() + at * MILLION)
            writer.write_table(part.set_column(part.schema.get_field_index("policy_no"), "policy_no", ids))
    script = (
        "from shap_assets.portfolio.cleaning import clean; from shap_assets.settings.loading import load_project; "
        "clean(load_project().column_plan)"
    )
    start = time.perf_counter()
    _, status, usage = os.wait4(subprocess.Popen([sys.executable, "-c", script], cwd=root).pid, 0)
    assert status == 0
    header("Parquet", "Seconds", "CPU (s)", "Peak memory (GB)")
    row("10M rows", time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 2**20)


if __name__ == "__main__":
    for part in sys.argv[1:] or ["files", "wide", "postgres", "memory"]:
        with tempfile.TemporaryDirectory() as scratch:
            globals()[part](Path(scratch))
        print()
