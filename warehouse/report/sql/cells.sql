-- All that the charts show of each retriever at each budget.
SELECT
    retriever, budget, kind, tuned, recall.recall,
    recall.ci_low AS recall_low, recall.ci_high AS recall_high, popular_recall, coverage,
    best_member, delta, deltas.ci_low, deltas.ci_high, verdict, gained, displaced, union_recall,
    best_single, delta_vs_best_single, ci_low_vs_best_single, ci_high_vs_best_single,
    verdict_vs_best_single, folds_won, folds_won_vs_best_single, median_us, on_front
FROM recall
JOIN retrievers USING (dataset, retriever)
JOIN (
    SELECT
        dataset, retriever, budget,
        any_value(value) FILTER (metric = 'popular_recall') AS popular_recall,
        any_value(value) FILTER (metric = 'coverage') AS coverage
    FROM metrics
    WHERE segment = 'all'
    GROUP BY ALL
) USING (dataset, retriever, budget)
LEFT JOIN deltas USING (dataset, retriever, budget)
LEFT JOIN machine.front USING (dataset, retriever, budget)
WHERE dataset = $dataset
ORDER BY budget, recall.recall DESC, position
