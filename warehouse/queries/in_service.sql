SELECT retriever, budget FROM history.releases WHERE dataset = $dataset ORDER BY recorded_at DESC LIMIT 1
