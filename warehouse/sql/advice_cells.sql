-- For each budget, what to ship, and how it compares with the baseline for everyone.
SELECT
    advice.*, versus.recall AS everyone_recall, baseline_recall, delta, ci_low, ci_high, folds_won
FROM machine.advice
LEFT JOIN (FROM with_fallback WHERE segment = 'everyone') AS versus USING (dataset, retriever, budget)
WHERE dataset = $dataset
ORDER BY budget
