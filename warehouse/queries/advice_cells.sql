-- For each budget, what to ship, what it is, and how it compares with the baseline for everyone.
SELECT
    advice.*, value, other_value, delta, ci_low, ci_high, verdict, folds_won, choice, kind, params,
    timed.p95_us, first_stage.history_us, theirs.median_us AS baseline_us
FROM machine.advice
JOIN (SELECT *, other AS baseline FROM advice_comparisons WHERE segment = 'everyone')
    USING (dataset, retriever, budget, baseline)
LEFT JOIN retrievers USING (dataset, retriever)
LEFT JOIN (FROM choices WHERE fold = 1) USING (dataset, retriever, budget)
LEFT JOIN machine.end_to_end AS timed USING (dataset, retriever, budget)
LEFT JOIN machine.current_latency AS first_stage USING (dataset, retriever, budget)
LEFT JOIN machine.end_to_end AS theirs
    ON (theirs.dataset, theirs.retriever, theirs.budget) = (advice.dataset, advice.baseline, advice.budget)
WHERE advice.dataset = $dataset
ORDER BY advice.budget
