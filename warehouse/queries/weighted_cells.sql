SELECT retriever, budget, value
FROM metrics JOIN retrievers USING (dataset, retriever)
WHERE dataset = $dataset AND segment = 'all' AND metric = 'recall_weighted'
ORDER BY position, budget
