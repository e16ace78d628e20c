SELECT retriever, budget, median_us, p95_us, cpu
FROM machine.current_latency
JOIN retrievers USING (dataset, retriever)
JOIN machine.hosts USING (host_id)
WHERE dataset = $dataset
ORDER BY position, budget
