FROM main.selection WHERE dataset = $dataset AND fold = 1 ORDER BY retriever, budget, step
