-- The recall of each ranked retriever's top list for the judged users, with its verdicts.
SELECT ranked_deltas.*, unranked, ranked
FROM ranked
JOIN ranked_deltas USING (dataset, retriever, budget, metric)
LEFT JOIN retrievers USING (dataset, retriever)
WHERE dataset = $dataset AND segment = 'all' AND metric = 'recall'
ORDER BY position, budget
