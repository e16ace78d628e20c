-- Every retriever as it is, or as it was ranked, in the columns of `advice` that the gate reads.
SELECT
    retriever, budget, median_us, megabytes,
    coalesce(was_ranked, false) AS is_ranked,
    if(is_ranked AND retriever != baseline, fallback, NULL) AS fallback
FROM costs
JOIN datasets USING (dataset)
LEFT JOIN (SELECT DISTINCT dataset, retriever, true AS was_ranked FROM ranked) USING (dataset, retriever)
LEFT JOIN machine.end_to_end USING (dataset, retriever, budget)
WHERE dataset = $dataset
ORDER BY budget
