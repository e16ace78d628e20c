-- One cell's recall now, and in the last other results on the same rows and eligible items.
WITH runs AS (
    FROM history.publications JOIN history.recall USING (run_id, dataset)
    WHERE (dataset, retriever, budget) = ($dataset, $retriever, $budget)
)
SELECT latest.recall AS now, earlier.recall AS before
FROM runs AS latest JOIN runs AS earlier USING (split_fingerprint)
WHERE latest.is_current AND NOT earlier.is_current
ORDER BY earlier.recorded_at DESC
LIMIT 1
