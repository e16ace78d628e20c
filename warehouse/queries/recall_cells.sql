SELECT retriever, budget, recall.recall, delta, verdict
FROM recall
JOIN retrievers USING (dataset, retriever)
LEFT JOIN deltas USING (dataset, retriever, budget)
WHERE dataset = $dataset
ORDER BY position, budget
