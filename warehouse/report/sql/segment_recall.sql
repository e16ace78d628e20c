SELECT retriever, budget, replace(segment, '_', ' ') AS segment, value AS recall
FROM metrics
WHERE dataset = $dataset AND metric = 'recall'
ORDER BY ALL
