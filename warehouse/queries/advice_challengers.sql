-- Where the baseline is kept, the retriever that came out furthest ahead of it, if any did.
SELECT versus.*
FROM advice JOIN with_fallback AS versus USING (dataset, budget)
SEMI JOIN shortlist -- which lacks Auto and imported lists, since neither can be advised
    ON (shortlist.dataset, shortlist.retriever) = (versus.dataset, versus.retriever)
WHERE dataset = $dataset AND keep_baseline AND segment = 'everyone' AND delta > 0
    AND versus.retriever != advice.retriever
QUALIFY row_number() OVER (PARTITION BY budget ORDER BY delta DESC, versus.retriever) = 1
ORDER BY budget
