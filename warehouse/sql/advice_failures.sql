-- The segments in which what is advised fails the gate.
SELECT budget, retriever, segment, delta, collapsed
FROM advice JOIN with_fallback USING (dataset, retriever, budget)
WHERE dataset = $dataset AND fails_gate AND NOT keep_baseline
ORDER BY retriever, segment, budget
