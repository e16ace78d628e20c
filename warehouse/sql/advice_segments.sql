-- What is advised against the baseline, in each segment. A user's own has to hold ten users.
SELECT versus.*, keep_baseline
FROM advice JOIN with_fallback AS versus USING (dataset, retriever, budget)
WHERE dataset = $dataset AND (users >= 10 OR segment NOT LIKE '%=%')
ORDER BY
    budget,
    list_position(
        ['everyone', 'all', 'short_history', 'medium_history', 'long_history', 'cold', 'head', 'tail', 'new'],
        segment
    ),
    users DESC, segment
