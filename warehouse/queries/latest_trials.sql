-- The latest trial that has figures and, if a release has begun one since, that too.
WITH states AS (
    FROM history.trials WHERE dataset = $dataset
    QUALIFY row_number() OVER (PARTITION BY trial ORDER BY recorded_at DESC) = 1
), measured AS (
    FROM live_trials WHERE dataset = $dataset ORDER BY until DESC LIMIT 1
)
FROM measured FULL JOIN states USING (dataset, trial, method, incumbent, challenger)
WHERE users IS NOT NULL OR outcome = 'open'
ORDER BY users IS NULL
