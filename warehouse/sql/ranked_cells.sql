-- The recall of each ranked retriever's top list for the judged users, with its verdicts and time.
SELECT ranked_deltas.*, unranked, ranked, ceiling, median_us, p95_us
FROM ranked
JOIN ranked_deltas USING (dataset, retriever, budget, metric)
JOIN retrievers USING (dataset, retriever)
LEFT JOIN machine.end_to_end USING (dataset, retriever, budget)
WHERE dataset = $dataset AND segment = 'all' AND metric = 'recall'
ORDER BY position, budget
