"""The quick event log, against Dagster's own."""

import queue

import dagster as dg

from shap_assets.defs.event_log import open_instance


def test_a_run_is_followed_while_it_is_written(tmp_path):
    with open_instance(tmp_path) as writer, open_instance(tmp_path) as follower:
        run, heard = writer.add_run(dg.DagsterRun("job")), queue.Queue()
        writer.report_engine_event("first", run)
        cursor = follower.get_records_for_run(run.run_id).cursor
        follower.watch_event_logs(run.run_id, cursor, lambda event, _: heard.put(event.message))
        for message in ("second", "third"):
            writer.report_engine_event(message, run)
            assert heard.get(timeout=30) == message

    with dg.DagsterInstance.from_config(str(tmp_path)) as stock:
        assert [event.message for event in stock.all_logs(run.run_id)] == ["first", "second", "third"]
