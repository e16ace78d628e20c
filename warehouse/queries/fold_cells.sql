-- Each fold's recall at each budget, the earliest fold first.
SELECT retriever, budget, cut, recall
FROM fold_recall JOIN folds USING (dataset, fold) JOIN retrievers USING (dataset, retriever)
WHERE dataset = $dataset
ORDER BY position, budget, cut
