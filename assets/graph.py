"""One dataset's steps, in the order of the method."""

from assets.dataset import Dataset
from assets.step import Step
from assets.steps import data, evaluation, publishing, retrieval, timing, validation


def steps_of(dataset: Dataset) -> list[Step]:
    """Each step comes after its inputs."""
    suite = dataset.suite
    raw = data.raw(dataset)
    interactions = data.interactions(dataset, raw)
    split = data.split(dataset, interactions)

    tunings: dict[str, Step] = {}
    learning = None
    if suite.needs_validation:
        inner = validation.validation_split(dataset, split)
        tunings = {name: validation.tuning(dataset, name, inner) for name in suite.validated}
        learning = validation.learning(dataset, inner, tunings)

    models = {
        name: retrieval.model(dataset, name, split, tunings[name] if generator.tune else None)
        for name, generator in suite.generators.items()
    }
    rankings = {name: retrieval.rankings(dataset, name, split, models[name]) for name in models}
    ranked = retrieval.Ranked(dataset, split, rankings, learning)
    candidates = {n: retrieval.candidates(ranked, n) for n in suite.budgets}

    metrics = evaluation.metrics(ranked, candidates, raw)
    deltas = evaluation.deltas(ranked, models, metrics)
    repeats = evaluation.repeats(dataset, interactions, split) if dataset.repeats else None
    titles = data.titles(dataset, raw)
    published = publishing.published(
        publishing.Finished(
            ranked, interactions, titles, tunings, candidates, metrics, deltas, repeats
        )
    )
    timings = timing.timing_steps(ranked, models, published)
    return [
        *published.lineage,
        publishing.report(dataset.name, "report", published, "results"),
        *timings,
        publishing.report(dataset.name, "timing/report", timings[-1], timing.GROUP),
    ]
