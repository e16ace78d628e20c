-- One variant's comparisons: overall, and then from each retriever's worst segment to its best.
SELECT comparisons.* FROM comparisons JOIN datasets USING (dataset, metric)
WHERE dataset = $dataset AND variant = $variant
ORDER BY budget, segment != 'everyone', segment != 'all', delta, segment
