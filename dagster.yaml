# Makes a plain `dg dev -w workspace.yaml` use the instance of `recs-bench run`.
# All but `storage` is as in pipelines/orchestration/dagster.yaml.

storage:
  sqlite:
    base_dir: results/dagster

telemetry:
  enabled: false

nux:
  enabled: false

concurrency:
  runs:
    max_concurrent_runs: 1

run_monitoring:
  enabled: true
  start_timeout_seconds: 300
  cancel_timeout_seconds: 300

python_logs:
  managed_python_loggers: [recs_bench]
  python_log_level: INFO

# Capturing stdout would start two more processes for each run, and no step prints.
compute_logs:
  module: dagster._core.storage.noop_compute_log_manager
  class: NoOpComputeLogManager

retention:
  schedule:
    purge_after_days: 90
  sensor:
    purge_after_days: 2
