SELECT
    *,
    regexp_matches(dataset, '^ml-(\d+[km]|latest)\b') AS movielens,
    (SELECT max(recorded_at) FROM history.publications AS run WHERE run.dataset = datasets.dataset)
        AS recorded_at,
    (SELECT max(until) FROM folds WHERE folds.dataset = datasets.dataset) AS until,
    (
        SELECT any_value(cpu) FROM machine.current_latency AS timed JOIN machine.hosts USING (host_id)
        WHERE timed.dataset = datasets.dataset
    ) AS cpu
FROM datasets
ORDER BY synthetic, dataset
