"""Kill refreshes at seeded moments while a reader polls.

    python benchmarks/faults.py [--kills 50]

Every read must show one whole release, equal to an undisturbed refresh of the same data.
"""

import argparse
import random
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

import duckdb

from shap_assets.onboarding.demo import PROJECT, generate

SETTINGS = (
    PROJECT.replace('"state", "construction"]', '"sprinklers"]') + "[model]\nrounds = 20\n[relativities]\nrefits = 3\n"
)
DIGEST = """SELECT (SELECT n_policies FROM release), (SELECT md5(content) FROM model),
    (SELECT count(*) FROM peer_group_members),
    (SELECT sum(abs(shap)) FROM shap_long), (SELECT sum(mean_abs_shap) FROM importance),
    (SELECT sum(avg_impact) FROM breakdowns), (SELECT sum(ci_high) FROM relativities),
    (SELECT sum(relativity) FROM tariff)"""
SIZES = 1000, 1300, 1600


def read(folder):
    with duckdb.connect(config={"threads": 1}) as db:
        db.execute(f"ATTACH '{(folder / 'demo.duckdb').resolve()}' AS live (READ_ONLY); USE live")
        return tuple(round(x, 7) if isinstance(x, float) else x for x in db.execute(DIGEST).fetchall()[0])


def start(folder, rows):
    folder.mkdir(exist_ok=True)
    (folder / "shap_assets.toml").write_text(SETTINGS + "[storage]\nkeep_work = 1\nkeep_releases = 2\n")
    generate(rows).to_csv(folder / "policies.csv", index=False)
    return subprocess.Popen(
        [sys.executable, "-m", "shap_assets", "refresh"], cwd=folder, stdout=subprocess.PIPE, text=True
    )


def undisturbed(folder, rows):
    """Refresh, and return the seconds between its progress lines."""
    with start(folder, rows) as process:
        times = [time.monotonic(), *(time.monotonic() for _ in process.stdout), time.monotonic()]
    assert process.returncode == 0
    return [after - before for before, after in pairwise(times)]


def kill_refreshes(root, kills, seed=0):
    """Each moment is a random time into a random step, so that the short steps of publishing get their share."""
    rng, folder, whole = random.Random(seed), root / "disturbed", set()
    sizes = SIZES[: 2 if kills < 10 else 3]
    for at, rows in enumerate(sizes):
        clean = folder if at == 0 else root / f"clean{at}"
        steps = undisturbed(clean, rows)
        whole.add(read(clean))

    stop = threading.Event()

    def poll():
        reads = 0
        while not stop.wait(0.1):
            assert (seen := read(folder)) in whole, seen
            reads += 1
        return reads

    killed, published = 0, 0
    with ThreadPoolExecutor() as pool:
        reader = pool.submit(poll)
        try:
            while killed < kills and not reader.done():
                live = read(folder)[0]
                step = rng.choice([*range(len(steps)), *range(len(steps))[-4:]])
                with start(folder, rng.choice([rows for rows in sizes if rows != live])) as process:
                    # Cached steps print nothing, so the last steps are known by their words.
                    landmark = {1: "Wrote /", 2: "Published", 3: "Wrote the database"}.get(len(steps) - step)
                    for count, line in enumerate(process.stdout if step else (), 1):
                        if line.startswith(landmark) if landmark else count == step:
                            break
                    time.sleep(rng.uniform(0, steps[step]))
                    process.kill()
                assert process.returncode in (0, -9), "a refresh failed by itself"
                killed += process.returncode == -9
                published += read(folder)[0] != live
            undisturbed(folder, sizes[-1])
        finally:
            stop.set()
    assert read(folder) == read(clean)
    assert not list(folder.glob(".shap_assets/demo/*/.partial-*"))
    return {"killed": killed, "published before dying": published, "reads": reader.result()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    with tempfile.TemporaryDirectory() as scratch:
        print(kill_refreshes(Path(scratch), parser.parse_args().kills))
