SELECT retriever, budget, metric, value
FROM metrics
WHERE dataset = $dataset AND segment = 'all'
ORDER BY ALL
