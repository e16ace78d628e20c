-- One cell against the baseline: overall, and then from its worst segment to its best.
FROM query_table($table)
WHERE (dataset, retriever, budget) = ($dataset, $retriever, $budget)
    AND (users >= 10 OR segment = 'everyone')
ORDER BY segment != 'everyone', segment != 'all', delta, segment
