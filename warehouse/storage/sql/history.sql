CREATE SCHEMA history;

-- One row for each dataset that a run published.
CREATE TABLE history.publications (
    run_id VARCHAR, -- The Dagster run's id.
    dataset VARCHAR,
    recorded_at TIMESTAMP, -- When the results were recorded, in UTC.
    trigger VARCHAR, -- What started the run: 'command', 'schedule', 'ui' or 'rollback'.
    version VARCHAR, -- The version of recs-bench.
    fingerprint VARCHAR,
    split_fingerprint VARCHAR, -- A hash of the train and held-out rows and, after slashes, of any eligible items and rules.
    results_key VARCHAR, -- A hash of the data, settings and code behind the results.
    is_current BOOLEAN -- Whether schema main now holds the results of that key.
);

-- The recall cells of every run.
CREATE TABLE history.recall (
    run_id VARCHAR,
    dataset VARCHAR,
    retriever VARCHAR,
    budget INTEGER,
    recall DOUBLE
);

-- One row for each time that a version was put into service.
CREATE TABLE history.releases (
    run_id VARCHAR,
    dataset VARCHAR,
    recorded_at TIMESTAMP,
    trigger VARCHAR,
    release VARCHAR, -- The version, as the service reports it.
    retriever VARCHAR,
    members VARCHAR[], -- The generators that were fitted for it.
    budget INTEGER,
    with_ranker BOOLEAN, -- Whether it serves both stages.
    recall DOUBLE, -- Its candidate recall in the benchmark, for the judged users.
    rows BIGINT, -- The rows that it was fitted on.
    data_until TIMESTAMP, -- The time of the newest, in UTC.
    results_key VARCHAR
);

-- One row a run that published results or timings, or a release.
CREATE TABLE history.runs (
    run_id VARCHAR,
    recorded_at TIMESTAMP,
    trigger VARCHAR,
    version VARCHAR,
    datasets VARCHAR[] -- The datasets that it published or timed.
);

-- Recall in each day's last run, and its change since the day before.
CREATE VIEW history.recall_by_night AS
SELECT
    dataset, retriever, budget,
    night, -- The date of the run, in UTC.
    run_id, recall,
    recall - lag(recall) OVER (PARTITION BY dataset, retriever, budget ORDER BY night)
        AS change -- The difference from the previous night that has this row.
FROM (
    SELECT *, recorded_at::DATE AS night
    FROM history.publications
    QUALIFY row_number() OVER (PARTITION BY dataset, recorded_at::DATE ORDER BY recorded_at DESC) = 1
) JOIN history.recall USING (run_id, dataset);
