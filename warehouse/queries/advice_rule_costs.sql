SELECT budget, rule, delta, ci_low, ci_high
FROM rule_costs SEMI JOIN advice USING (dataset, retriever, budget)
WHERE dataset = $dataset
ORDER BY budget, rule
