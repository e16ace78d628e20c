SELECT retriever, budget, replace(segment, '_history', ' history') AS segment, value AS recall
FROM metrics JOIN segments USING (dataset, segment)
WHERE dataset = $dataset AND metric = 'recall' AND users >= if(metrics.segment LIKE '%=%', 10, 1)
ORDER BY ALL
