-- The retriever with the best top list at the largest budget: the budget it needs, and its features.
WITH leader AS (
    SELECT dataset, retriever FROM ranked
    WHERE dataset = $dataset AND segment = 'all' AND metric = 'recall'
    ORDER BY budget DESC, ranked DESC, retriever
    LIMIT 1
)
SELECT
    ranked_budgets.*,
    (
        SELECT list(feature ORDER BY importance DESC, feature)[:5] FROM ranker_features
        SEMI JOIN leader USING (dataset, retriever) WHERE fold = 1
    ) AS features
FROM leader JOIN ranked_budgets USING (dataset, retriever)
