-- For each budget, what to ship (by latency if it was measured), and its held-out recall.
SELECT
    budget, ship.retriever, recall.recall, timed.median_us, ship.best,
    (SELECT value FROM metrics AS m
     WHERE (m.dataset, m.retriever, m.budget) = (ship.dataset, ship.retriever, ship.budget)
        AND segment = 'all' AND metric = 'popular_recall') AS popular_recall
FROM (
    SELECT dataset, budget, coalesce(fast.retriever, few.retriever) AS retriever, few.best
    FROM main.advice AS few LEFT JOIN machine.advice AS fast USING (dataset, budget)
) AS ship
JOIN recall USING (dataset, retriever, budget)
LEFT JOIN machine.current_latency AS timed USING (dataset, retriever, budget)
WHERE dataset = $dataset
ORDER BY budget
