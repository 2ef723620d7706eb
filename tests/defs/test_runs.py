"""Real Dagster runs, schedule ticks and sensor ticks."""

import runpy

import dagster as dg
import pytest
from shap_assets.defs.launch import home
from shap_assets.pipeline.portfolio import Portfolio
from support import OVERFITTED, Book

from shap_assets import build_definitions
from shap_assets.settings.loading import load_project

PARTITIONS = "book_peer_groups"


@pytest.fixture
def instance():
    with dg.instance_for_test() as instance:
        yield instance


def run(book, instance, assets=None, **options):
    job = build_definitions(book.file).resolve_job_def("refresh_book")
    selection = assets and [dg.AssetKey(["book", name]) for name in assets]
    return job.execute_in_process(instance=instance, asset_selection=selection, raise_on_error=False, **options)


def tick(book, instance):
    schedule = build_definitions(book.file).resolve_schedule_def("book_schedule")
    with dg.build_schedule_context(instance) as context:
        (request,) = schedule.evaluate_tick(context).run_requests
    return run(book, instance, tags=request.tags)


def test_two_projects_load_side_by_side(book, tmp_path):
    both = dg.Definitions.merge(
        build_definitions(book.file), build_definitions(Book(tmp_path / "b", name="other").file)
    )
    dg.Definitions.validate_loadable(both)
    specs = both.resolve_all_asset_specs()
    assert len(specs) == 22 and all(spec.description for spec in specs)


def test_the_workspace_falls_back_on_the_demo(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("SHAP_ASSETS_PROJECT", raising=False)
    definitions = runpy.run_module("shap_assets.definitions")["defs"]
    assert dg.AssetKey(["demo", "database"]) in {spec.key for spec in definitions.resolve_all_asset_specs()}
    assert Portfolio(load_project("demo/shap_assets.toml")).policies.facts["n_policies"] == 20_000


def test_refresh_materialises_every_partition_with_its_metadata(book, capsys):
    book.save(book.frame.assign(premium=book.frame.premium.mask(book.frame.index < 2, 0)))
    assert book.cli("refresh") == 0
    assert "excluded 2: premium is zero" in capsys.readouterr().out
    with dg.DagsterInstance.from_config(str(home(load_project(book.file)))) as instance:
        for asset in ("shap_values", "importance", "breakdowns", "relativities"):
            records = instance.fetch_materializations(dg.AssetKey(["book", asset]), limit=99).records
            described = {record.partition_key: record.asset_materialization.metadata for record in records}
            assert set(described) == set(book.query("FROM peer_groups").peer_group)
            assert "image/png" in described["construction=Frame"]["chart"].value
            assert described["construction=Frame"]["policies"].value == (book.frame.construction[2:] == "Frame").sum()
            assert "suppressed" in described["construction=(missing)"]["status"].value


def test_the_schedule_follows_the_data_from_an_empty_instance(book, instance):
    assert tick(book, instance).success
    book.save(book.frame.assign(construction=book.frame.construction.replace("Frame", "Straw")))
    assert tick(book, instance).success
    keys = set(instance.get_dynamic_partitions(PARTITIONS))
    assert keys == set(book.query("FROM peer_groups").peer_group)
    assert "construction=Straw" in keys and "construction=Frame" not in keys

    before = book.release
    failed = tick(book.set(features={"numeric": ["unitz"]}), instance)
    assert "unitz" in failed.get_step_failure_events()[0].step_failure_data.user_failure_data.description
    assert book.release == before


def test_the_sensor_registers_groups_and_publishes_after_one(book, instance):
    definitions = build_definitions(book.file)
    sensor, cursor = definitions.resolve_sensor_def("book_sensor"), None

    def requests():
        nonlocal cursor
        with dg.build_sensor_context(instance, cursor, definitions=definitions) as context:
            result = sensor.evaluate_tick(context)
        cursor = result.cursor
        return result.run_requests

    assert not requests() and "construction=Frame" in instance.get_dynamic_partitions(PARTITIONS)
    assert run(book, instance, ["importance"], partition_key="construction=Frame").success
    assert not book.database.exists()
    assert len(requests()) == 1 and not requests()
    assert run(book, instance, ["database", "report"]).success
    assert book.value("SELECT count(DISTINCT peer_group) FROM relativities") == 6


def test_a_failed_check_stops_the_job_and_the_database_alone(book, instance):
    book.publish()
    before = book.release
    result = tick(book.set(model=OVERFITTED), instance)
    assert "beats_a_constant" in [
        check.check_name for check in result.get_asset_check_evaluations() if not check.passed
    ]
    assert not result.success and not run(book, instance, ["database"]).success
    assert book.release == before
