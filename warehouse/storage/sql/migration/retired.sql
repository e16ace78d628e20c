-- What the first two releases stored and today's tables lack, as far as upgrade.sql needs it.
ATTACH ':memory:' AS earlier;

CREATE TABLE earlier.shortlist (
    dataset VARCHAR, retriever VARCHAR, budget INTEGER, basis_recall DOUBLE, top_recall DOUBLE,
    coverage DOUBLE, members INTEGER, best VARCHAR, shortlisted BOOLEAN, allowed BOOLEAN,
    as_good_as VARCHAR[]
);

CREATE TABLE earlier.deltas (
    dataset VARCHAR, retriever VARCHAR, budget INTEGER, best_member VARCHAR, delta DOUBLE, beats VARCHAR[]
);

CREATE TABLE earlier.ranked_deltas (
    dataset VARCHAR, retriever VARCHAR, budget INTEGER, metric VARCHAR, beats VARCHAR[]
);
