CREATE SCHEMA history;

-- One row for each dataset that a run published.
CREATE TABLE history.publications (
    run_id VARCHAR, -- The Dagster run's id.
    dataset VARCHAR,
    recorded_at TIMESTAMP, -- When the results were recorded, in UTC.
    trigger VARCHAR, -- What started the run: 'command', 'schedule' or 'ui'.
    version VARCHAR, -- The version of recs-bench.
    fingerprint VARCHAR,
    split_fingerprint VARCHAR, -- A hash of the train and held-out rows. Runs that share it can be paired.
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

-- One row a run that published results or timings.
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
