-- What is advised against the baseline, in each segment.
SELECT versus.*
FROM advice JOIN with_fallback AS versus USING (dataset, retriever, budget)
WHERE dataset = $dataset AND NOT keep_baseline AND (users >= 10 OR segment NOT LIKE '%=%')
ORDER BY budget, segment != 'everyone', segment != 'all', segment LIKE '%=%', users DESC, segment
