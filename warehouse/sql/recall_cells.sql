SELECT retriever, budget, recall.recall, delta, verdict_vs_best_single
FROM recall
JOIN retrievers USING (dataset, retriever)
LEFT JOIN deltas USING (dataset, retriever, budget)
WHERE dataset = $dataset
ORDER BY position, budget
