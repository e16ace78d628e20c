-- What is advised against the baseline, in each segment of ten users or more.
SELECT versus.*, keep_baseline
FROM advice JOIN datasets USING (dataset) JOIN (
    SELECT *, false AS as_it_is FROM with_fallback UNION ALL SELECT *, true FROM versus_baseline
) AS versus USING (dataset, retriever, budget)
WHERE dataset = $dataset AND (users >= 10 OR segment = 'everyone')
    -- A baseline that is kept gets no fallback. Under a ranker, with_fallback has it as it is.
    AND as_it_is = (keep_baseline AND ranker_top IS NULL)
ORDER BY
    budget,
    list_position(
        ['everyone', 'all', 'short_history', 'medium_history', 'long_history', 'cold', 'head', 'tail', 'new'],
        segment
    ),
    users DESC, segment
