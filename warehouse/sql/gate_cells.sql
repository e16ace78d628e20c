-- Every retriever as it is, in the columns of `advice` that the gate reads.
SELECT retriever, budget, median_us, megabytes, NULL AS fallback
FROM costs LEFT JOIN machine.current_latency USING (dataset, retriever, budget)
WHERE dataset = $dataset
ORDER BY budget
