-- Every retriever as it is, or as it was ranked, in the columns of `advice` that the gate reads.
SELECT
    retriever, budget, median_us, megabytes,
    if(top_recall IS NOT NULL AND retriever != baseline, fallback, NULL) AS fallback,
    top_recall IS NOT NULL AS is_ranked
FROM costs
JOIN datasets USING (dataset)
LEFT JOIN shortlist USING (dataset, retriever, budget)
LEFT JOIN machine.end_to_end USING (dataset, retriever, budget)
WHERE dataset = $dataset
ORDER BY budget
