-- Everything here holds only for the host that measured it.
CREATE SCHEMA machine;

-- The machines that measured timings.
CREATE TABLE machine.hosts (
    host_id VARCHAR, -- A hash of the host's description. Timings compare only within one.
    hostname VARCHAR, -- The machine's name.
    cpu VARCHAR, -- The processor.
    cores INTEGER, -- Its logical cores.
    threads INTEGER, -- The threads that recs-bench used.
    os VARCHAR, -- The operating system.
    python VARCHAR, -- The version of Python.
    libraries VARCHAR -- The versions of the numerical libraries, as JSON.
);

-- One row for each time that a dataset was timed.
CREATE TABLE machine.timings (
    run_id VARCHAR,
    dataset VARCHAR,
    recorded_at TIMESTAMP,
    host_id VARCHAR,
    load DOUBLE, -- The host's one-minute load average as timing began.
    results_key VARCHAR,
    is_current BOOLEAN
);

-- The time of one user's request through the public call, in every run.
CREATE TABLE machine.latency (
    run_id VARCHAR,
    dataset VARCHAR,
    retriever VARCHAR,
    budget INTEGER,
    median_us DOUBLE, -- The median, in microseconds.
    p95_us DOUBLE, -- The 95th percentile, in microseconds.
    samples INTEGER, -- How many requests were timed.
    fill_in_share DOUBLE, -- The share of the median that is score fill-in; null without one.
    history_us DOUBLE -- The median when a request brings the user's history, as item ids.
);

-- The time of the fit that each run's model came from. A reused model keeps its time.
CREATE TABLE machine.fit_time (
    run_id VARCHAR,
    dataset VARCHAR,
    generator VARCHAR,
    seconds DOUBLE, -- Wall time, without compiling kernels.
    host_id VARCHAR
);

-- The speed of retrieving for a block of users at the largest budget, on all threads.
CREATE TABLE machine.throughput (
    run_id VARCHAR,
    dataset VARCHAR,
    retriever VARCHAR,
    budget INTEGER,
    users_per_second DOUBLE -- Users served a second, members and merging included.
);

-- The latest timings of the results that schema main holds.
CREATE VIEW machine.current_latency AS
SELECT latency.*, host_id
FROM machine.latency JOIN (
    SELECT * FROM machine.timings
    WHERE is_current
    QUALIFY row_number() OVER (PARTITION BY dataset ORDER BY recorded_at DESC) = 1
) USING (run_id, dataset);

-- Latency in each day's last run on each host, and its ratio to that host's night before.
CREATE VIEW machine.latency_by_night AS
SELECT
    host_id, dataset, retriever, budget, night, run_id, median_us, p95_us,
    median_us / lag(median_us) OVER (PARTITION BY host_id, dataset, retriever, budget ORDER BY night)
        AS ratio -- median_us over that of the same host's previous night.
FROM (
    SELECT *, recorded_at::DATE AS night
    FROM machine.timings
    QUALIFY row_number() OVER (
        PARTITION BY host_id, dataset, recorded_at::DATE ORDER BY recorded_at DESC
    ) = 1
) JOIN machine.latency USING (run_id, dataset);

-- Recall against latency, for every cell.
CREATE VIEW machine.front AS
SELECT
    dataset, budget, retriever, recall, median_us,
    recall > coalesce(max(recall) OVER faster, -1)
        AS on_front -- Whether nothing faster at this budget has as much recall.
FROM main.recall JOIN machine.current_latency USING (dataset, retriever, budget)
WINDOW faster AS (
    PARTITION BY dataset, budget ORDER BY median_us, recall DESC
    ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
);

-- What each member of a learned merge adds, beside what a request to that member costs.
CREATE VIEW machine.selection AS
SELECT picked.*, median_us AS member_us -- The member's own median latency at this budget.
FROM main.selection AS picked JOIN machine.current_latency AS timed
    ON (timed.dataset, timed.retriever, timed.budget) = (picked.dataset, picked.member, picked.budget);

-- The five findings of schema main, and the sixth, on what merging costs.
CREATE VIEW machine.findings AS
WITH merges AS (
    SELECT
        dataset, kind, merged.fill_in_share,
        merged.median_us / avg(alone.median_us) AS requests
    FROM machine.current_latency AS merged
    JOIN retrievers USING (dataset, retriever)
    JOIN machine.current_latency AS alone USING (dataset, budget)
    WHERE kind IN ('round-robin', 'rrf') AND list_contains(members, alone.retriever)
    GROUP BY dataset, kind, merged.retriever, budget, merged.median_us, merged.fill_in_share
), costs AS (
    SELECT
        dataset,
        median(requests) FILTER (kind = 'round-robin') AS round_robin,
        median(requests) FILTER (kind = 'rrf') AS rrf,
        median(fill_in_share) AS fill_in
    FROM merges
    GROUP BY dataset
)
SELECT * FROM main.findings
UNION ALL
SELECT
    dataset, 6, 'cost', 'What does a merge cost?',
    concat_ws(
        ' ',
        printf('Round-robin typically costs %.1f single requests, %.0f%% of it score fill-in.',
            round_robin, 100 * fill_in),
        printf('RRF typically costs %.1f single requests.', rrf)
    ),
    json_object('round_robin', round_robin, 'rrf', rrf, 'fill_in_share', fill_in)::VARCHAR
FROM costs;
