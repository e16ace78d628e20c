"""Timings. They are measured afresh whenever they are selected, and hold only for this host."""

from collections.abc import Callable, Mapping

import psutil

from assets.codecs import get_model, get_split
from assets.host import describe_host
from assets.step import Run, Step
from assets.steps.retrieval import Ranked
from assets.store import Draft
from recs_core import timing
from recs_core.retriever import Retriever
from warehouse import history
from warehouse.grids import latency_grid, markdown
from warehouse.rebuild import is_current, rebuild

GROUP = "timing"


def timing_steps(ranked: Ranked, models: Mapping[str, Step], published: Step) -> list[Step]:
    """Latency, throughput, fit time, and last the step that publishes the three."""
    dataset, suite = ranked.dataset.name, ranked.dataset.suite

    def measuring(measure: Callable[[Run, Draft], None], description: str) -> Step:
        def build(run: Run, draft: Draft) -> None:
            run.get(published)  # what failed a check is not timed, even if this alone is selected
            measure(run, draft)

        return Step(
            dataset,
            f"timing/{measure.__name__}",
            description,
            build,
            [*models.values(), published],  # `published` puts timing after all else
            describe_host(),
            GROUP,
            ["numba"],
            in_place=lambda _: True,
        )

    def latency(run: Run, draft: Draft) -> None:
        split, load = get_split(run.get(ranked.split)), psutil.getloadavg()[0]
        fitted = {name: get_model(run.get(step)) for name, step in models.items()}
        users, rows = timing.sample_of_users(split), []
        for name, plan in ranked.plans(run).items():
            retriever = Retriever(name, plan, fitted, split.train, split.rules)
            rows += [
                {"retriever": name, "budget": n, **timing.latency(retriever, users, n)._asdict()}
                for n in plan
            ]
        host = describe_host()
        draft.facts["run"] = [run.run_id, run.trigger]
        draft.facts["tables"] = {
            "machine.latency": rows,
            "machine.timings": [{"host_id": host["host_id"], "load": load}],
            "machine.hosts": [host],
        }
        largest = (row for row in rows if row["budget"] == suite.budgets[-1])
        draft.show(
            median_and_p95_us_markdown=markdown(latency_grid(rows)),
            host=host,
            load=load,
            **{f"{row['retriever']} median_us": round(row["median_us"], 1) for row in largest},
        )

    def throughput(run: Run, draft: Draft) -> None:
        fitted = {name: get_model(run.get(step)) for name, step in models.items()}
        depths = {name: suite.depth(name) for name in models}
        rates = timing.throughput(
            get_split(run.get(ranked.split)), fitted, ranked.plans(run), depths
        )
        rows = [
            {"retriever": name, "budget": suite.budgets[-1], "users_per_second": rate}
            for name, rate in rates.items()
        ]
        draft.facts["tables"] = {"machine.throughput": rows}
        draft.show(
            host=describe_host(), **{f"{name} users/s": round(r) for name, r in rates.items()}
        )

    def fit_time(run: Run, draft: Draft) -> None:
        fits = {name: run.get(step).facts for name, step in models.items()}
        draft.facts["tables"] = {
            "machine.fit_time": [
                {
                    "generator": name,
                    "seconds": fit["fit_seconds"],
                    "host_id": fit["host"]["host_id"],
                }
                for name, fit in fits.items()
            ],
            "machine.hosts": [fit["host"] for fit in fits.values()],
        }
        draft.show(
            **{f"{name} seconds": round(fit["fit_seconds"], 3) for name, fit in fits.items()}
        )

    def publish(run: Run, draft: Draft) -> None:
        tables: dict[str, list[dict[str, object]]] = {}
        for step in measured:
            for name, rows in run.get(step).facts["tables"].items():
                tables.setdefault(name, []).extend(rows)
        run_id, trigger = run.get(measured[0]).facts["run"]
        history.append(
            run.folder, history.Record(run_id, dataset, trigger, run.key(published), tables)
        )
        rebuild(run.folder)
        draft.show(warehouse=str(run.folder.database), schema="machine")

    def is_published(run: Run) -> bool:
        timed = run.find(measured[0])
        records = history.records(run.folder, dataset)
        recorded = {record.run_id for record in records if not record.has_results}
        return bool(timed and timed.facts["run"][0] in recorded) and is_current(run.folder)

    measured = [
        measuring(latency, "The median and p95 time of a request, by retriever and budget."),
        measuring(throughput, "Users a second when a block of them is served at once."),
        measuring(fit_time, "How long each model took when it was last fitted."),
    ]
    description = "The timings, in schema `machine` of the warehouse."
    publishing = Step(
        dataset,
        "timing/published",
        description,
        publish,
        measured,
        None,
        GROUP,
        ["duckdb"],
        in_place=is_published,
    )
    return [*measured, publishing]
