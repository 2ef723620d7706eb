telemetry:
  enabled: false
nux:
  enabled: false
compute_logs:
  module: dagster._core.storage.noop_compute_log_manager
  class: NoOpComputeLogManager
python_logs:
  python_log_level: INFO  # for the terminal; the UI still has every event
run_queue:
  max_concurrent_runs: -1  # each project's lock orders its runs, and a killed run must not hold a slot
