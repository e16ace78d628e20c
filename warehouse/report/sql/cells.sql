-- Each retriever at each budget: for the known users, and for everyone as it would be shipped.
SELECT
    retriever, budget, kind, retrievers.members, params, choice, recall.recall, coverage,
    best_member, gained, displaced, union_recall, best_single,
    delta_vs_best_single, ci_low_vs_best_single, ci_high_vs_best_single, verdict_vs_best_single,
    deltas.verdict, versus.value,
    median_us, p95_us, first_stage_us, megabytes
FROM recall
JOIN datasets USING (dataset)
JOIN retrievers USING (dataset, retriever)
JOIN (
    SELECT dataset, retriever, budget, value AS coverage
    FROM metrics WHERE segment = 'all' AND metric = 'coverage'
) USING (dataset, retriever, budget)
LEFT JOIN deltas USING (dataset, retriever, budget)
LEFT JOIN (SELECT *, other AS baseline FROM advice_comparisons WHERE segment = 'everyone') AS versus
    USING (dataset, retriever, budget, baseline)
LEFT JOIN (FROM choices WHERE fold = 1) USING (dataset, retriever, budget)
LEFT JOIN costs USING (dataset, retriever, budget)
LEFT JOIN machine.end_to_end USING (dataset, retriever, budget)
WHERE dataset = $dataset
ORDER BY budget, recall.recall DESC, position
