-- For each budget, whether the data can carry advice, and whether it was timed.
SELECT budget, bool_or(coalesce(allowed, shortlisted)) AS is_usable, count(median_us) > 0 AS is_timed
FROM shortlist LEFT JOIN machine.current_latency USING (dataset, retriever, budget)
WHERE dataset = $dataset
GROUP BY budget
ORDER BY budget
