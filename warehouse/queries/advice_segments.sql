-- What is advised against the baseline, in each segment of ten users or more.
SELECT versus.*
FROM advice JOIN advice_comparisons AS versus USING (dataset, retriever, budget)
WHERE dataset = $dataset AND other = baseline AND (users >= 10 OR segment = 'everyone')
ORDER BY
    budget,
    list_position(
        ['everyone', 'all', 'short_history', 'medium_history', 'long_history', 'cold', 'guests', 'head', 'tail', 'new'],
        segment
    ),
    users DESC, segment
