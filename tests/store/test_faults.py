"""Kills, a full disk, races and a cluster. benchmarks/faults.py is the long form of the first."""

import os
import subprocess
import sys
import time
from contextlib import ExitStack

import pytest
from pandas.testing import assert_frame_equal
from support import TUNED, Book, free_port

from benchmarks import faults
from shap_assets import compute
from shap_assets.errors import UserError
from shap_assets.graph.publishing import publish
from shap_assets.onboarding.demo import generate
from shap_assets.store import history, releases

REFRESH = [sys.executable, "-m", "shap_assets", "refresh", "-p"]


def test_kills(tmp_path):
    outcome = faults.kill_refreshes(tmp_path, kills=3)
    assert outcome["killed"] == 3 and outcome["reads"] > 10


@pytest.mark.parametrize(
    ("owner", "step"), [(releases.Releases, "make_live"), (history.History, "record"), (releases.Releases, "prune")]
)
def test_a_stop_between_the_steps_of_publishing(book, monkeypatch, owner, step):
    def stop(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(owner, step, stop)
        book.publish()
    book.publish()
    first = book.release
    book.save(generate(900))
    book.publish()
    assert set(book.query("FROM importance_history").release_id) == {first, book.release}
    assert len(list(book.folder.glob(".shap_assets/book/releases/*"))) == 2


def test_a_full_disk(tmp_path, capsys):
    disk = tmp_path / "disk"
    disk.mkdir()
    if (
        not sys.platform.startswith("linux")
        or subprocess.run(["mount", "-t", "tmpfs", "-o", "size=60m", "tmpfs", disk]).returncode
    ):
        pytest.skip("needs the right to mount a small disk")
    try:
        book = Book(disk)
        assert book.cli("refresh") == 0
        before = book.release
        book.save(generate(900))
        for room in (0, 50_000, 400_000, 2_500_000):
            (disk / "filler").unlink(missing_ok=True)
            free = os.statvfs(disk)
            (disk / "filler").write_bytes(bytes(free.f_bavail * free.f_frsize - room))
            assert book.cli("refresh") == 1 and "the disk is full" in capsys.readouterr().err
            assert book.release == before
        (disk / "filler").unlink()
        assert book.cli("refresh") == 0 and book.value("SELECT count(*) FROM shap_values") == 900
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)


def test_two_refreshes_and_single_group_runs_at_once(book):
    one_group = """import sys, dagster as dg, shap_assets
job = shap_assets.build_definitions(sys.argv[1]).resolve_job_def('refresh_book')
instance = dg.DagsterInstance.ephemeral()
instance.add_dynamic_partitions('book_peer_groups', [sys.argv[2]])
keys = [dg.AssetKey(['book', name]) for name in ('model', 'shap_values', 'importance')]
job.execute_in_process(instance=instance, asset_selection=keys, partition_key=sys.argv[2])"""
    commands = [[*REFRESH, book.file]] * 2 + [
        [sys.executable, "-c", one_group, book.file, key] for key in ("all", "holdout")
    ]
    runs = [
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) for command in commands
    ]
    output = "".join(run.communicate()[0] for run in runs)
    assert [run.returncode for run in runs] == [0] * 4, output
    assert output.count("Published release") == output.count("Trained the model") == 1


def test_a_source_that_changes_mid_run(book):
    read, hashed = book.build(), book.build()
    assert read.groups.groups["n_policies"][0].as_py() == 1200
    book.save(generate(900))  # after it was read: the run keeps its view
    publish(read)
    assert book.value("SELECT count(*) FROM policies") == 1200

    assert hashed.data_fingerprint
    book.save(generate(800))
    with pytest.raises(UserError, match="changed while it was being read"):
        publish(hashed)
    book.publish()
    assert book.value("SELECT count(*) FROM policies") == 800


def test_a_cluster_gives_the_local_tables_though_a_worker_is_killed(tmp_path):
    from distributed import Client

    settings = {"model": TUNED, "relativities": {"refits": 4}, "compute": {"shard_rows": 100}}
    local, remote = (Book(tmp_path / name, generate(3000), **settings) for name in ("local", "remote"))
    local.publish()
    address = f"tcp://127.0.0.1:{free_port()}"
    with ExitStack() as stack:

        def start(*command):
            process = stack.enter_context(subprocess.Popen(command, cwd=tmp_path))
            stack.callback(process.kill)
            return process

        dask = [sys.executable, "-m", "dask"]
        start(*dask, "scheduler", "--host", address, "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
        options = [
            "--no-nanny",
            "--nthreads",
            "1",
            "--host",
            "127.0.0.1",
            "--no-dashboard",
            "--dashboard-address",
            "127.0.0.1:0",
        ]
        workers = [start(*dask, "worker", address, *options, "--name", f"w{at}") for at in range(2)]
        client = stack.enter_context(Client(address, timeout=60))
        client.wait_for_workers(2, timeout=60)
        victim = next(key for key, worker in client.scheduler_info()["workers"].items() if worker["name"] == "w0")
        refresh = start(*REFRESH, remote.set(compute={"scheduler": address}).file)
        while not client.processing([victim])[victim]:
            assert refresh.poll() is None, "the cluster was given no work"
            time.sleep(0.02)
        workers[0].kill()
        assert refresh.wait(200) == 0
    for table in ("shap_values", "importance", "relativities", "tariff"):
        assert_frame_equal(remote.query(f"FROM {table}"), local.query(f"FROM {table}"), rtol=1e-9)


def test_a_worker_with_other_code_is_refused():
    with pytest.raises(UserError, match="another version"):
        compute._checked("shap_assets.factors.explaining", "an older version", abs, -1)


def test_an_unreachable_scheduler(book, monkeypatch):
    monkeypatch.setattr("shap_assets.compute.CONNECT_SECONDS", 1)
    with pytest.raises(UserError, match="cannot reach the Dask scheduler"):
        book.set(compute={"scheduler": f"tcp://127.0.0.1:{free_port()}"}).publish()
