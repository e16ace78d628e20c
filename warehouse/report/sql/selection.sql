-- Unlike machine.selection, this keeps its rows when nothing was timed.
SELECT picked.*, median_us AS member_us
FROM main.selection AS picked
LEFT JOIN machine.current_latency AS timed
    ON (timed.dataset, timed.retriever, timed.budget) = (picked.dataset, picked.member, picked.budget)
WHERE picked.dataset = $dataset AND fold = 1
ORDER BY picked.retriever, picked.budget, step
