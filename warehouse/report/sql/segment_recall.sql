SELECT retriever, budget, replace(segment, '_', ' ') AS segment, value AS recall
FROM metrics JOIN segments USING (dataset, segment)
WHERE dataset = $dataset AND metric = 'recall' AND users > 0
ORDER BY ALL
