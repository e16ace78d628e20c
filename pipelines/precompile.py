"""`python -m pipelines.precompile` compiles the kernels, so that an image need not when it starts.

Numba compiles a kernel when it is first called, so this fits and serves one of everything.
"""

from importlib.util import find_spec
from tempfile import TemporaryDirectory

import polars as pl

import recs_core
from recs_core.reading.demo import Demo
from recs_core.serving.service.live import warm_up

_RULES = {"block": "id = '1'", "max_per": {"kind": 3}, "new_items": {"days": 200}}


def main() -> None:
    log = Demo(users=200, items=120, rows=4000).log()
    log = log.with_columns(session_id=pl.int_range(pl.len()).over("user") // 4)
    items = log.select(pl.col("item").unique()).with_columns(kind=pl.col("item").str.tail(1))
    users = log.select(pl.col("user").unique()).with_columns(plan=pl.col("user").str.tail(1))
    has_ranker = bool(find_spec("lightgbm"))
    for placement, rules in (("user", None), ("basket", _RULES)):
        results = recs_core.benchmark(
            log,
            items=items,
            users=users,
            placement=placement,
            split="time-cut",
            allow_repeats=True,
            suite="neural" if find_spec("torch") else "full",
            budgets=[10],
            ranker=has_ranker and {"params": {"num_iterations": 2}},
            rules=rules,
        )
        served = [results.retriever(name) for name in results.recall["retriever"].unique()]
        served += [results.retriever("MostPopular", with_ranker=True)] if has_ranker else []
        for retriever in served:
            with TemporaryDirectory() as folder:
                recs_core.save(retriever, folder)
                warm_up(recs_core.load(folder, mmap=True))


if __name__ == "__main__":
    main()
