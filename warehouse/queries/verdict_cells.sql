-- What the decision made of each retriever, beside the figure that it went by. The advised one is first.
SELECT
    budget, options.retriever, options.reason, choice, value,
    advice.retriever AS advised, incumbent
FROM options
JOIN (FROM advice_comparisons WHERE segment = 'everyone' AND retriever = other)
    USING (dataset, retriever, budget)
LEFT JOIN advice USING (dataset, budget)
WHERE dataset = $dataset
ORDER BY budget, options.retriever IS DISTINCT FROM advised, value DESC, options.retriever
