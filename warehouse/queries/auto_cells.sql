-- For each budget, what Auto chose, and its gain over the best retriever that was not tuned.
SELECT
    retriever, budget, choice, recall.recall, other AS best_untuned, delta AS gain
FROM choices
JOIN recall USING (dataset, retriever, budget)
JOIN pairs USING (dataset, retriever, budget)
WHERE dataset = $dataset AND fold = 1
    AND other IN (SELECT retriever FROM retrievers WHERE dataset = $dataset AND NOT tuned)
QUALIFY row_number() OVER (PARTITION BY retriever, budget ORDER BY delta, other) = 1
ORDER BY retriever, budget
