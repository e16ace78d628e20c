"""`recs-bench export`."""

import sys
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

from assets.cluster import on_cluster
from assets.data_exports import DataExporter
from assets.exports import benchmarked
from assets.recommendations import write_recommendations
from pipelines.cli.freshness import check_export
from pipelines.project import Project
from recs_core.errors import InputError
from recs_core.experiment.benchmarked import ADVICE, Benchmarked
from recs_core.reading.files import is_remote
from recs_core.retriever.fitted import Retriever
from recs_core.serving.exports.folder import check_destination
from recs_core.serving.exports.format import save
from warehouse.storage.folder import Folder
from warehouse.storage.publications import require

_WITHOUT_RANKER = (
    "warning: this is the first stage alone. The advice and the gate judged it with the ranker and "
    "the fallback for cold users, which --with-ranker adds."
)


@dataclass(frozen=True)
class Export:
    """The command's flags."""

    to: str
    dataset: str | None
    retriever: str | None
    what: str
    benchmarked: bool
    with_ranker: bool
    labels: str
    budget: int | None
    scheduler: str | None

    def write(self, folder: Folder, config: Path | None) -> Sequence[str | Path]:
        self._check_flags()
        publication = require(folder, self.dataset)
        to = Path(self.to)
        name = self.retriever
        check_export(folder, publication, config, self._serves and not self.benchmarked)
        results = benchmarked(folder, publication)
        exporter = DataExporter(publication, results)
        if self.what == "split":
            return exporter.split(to)
        if name is None:
            names = dict.fromkeys(each for each, _, _ in publication.list_files)
            raise InputError(f"name one with --retriever: advice, {', '.join(names)}.")
        if results.has_ranker and self._serves and not self.with_ranker:
            print(_WITHOUT_RANKER, file=sys.stderr)
        match self.what, self.labels:
            case "retriever", _:
                check_destination(to)
                save(self._fitted(results, name, self.budget if name == ADVICE else None), to)
                return [to]
            case "recommendations", _:
                n = max(results.names(name, self.budget))
                scheduler = self._scheduler(folder, config)
                with on_cluster(scheduler) if scheduler else nullcontext():
                    return [write_recommendations(self._fitted(results, name, n), n, self.to)]
            case "trec", _:
                return exporter.trec(name, self.budget, to)
            case _, "validation":
                return exporter.validation_training(name, self.budget, to)
        return exporter.training(name, self.budget, to)

    def _fitted(self, results: Benchmarked, name: str, budget: int | None) -> Retriever:
        plan = results.plan(name, results.variant_of(name, self.with_ranker), budget)
        return results.as_judged(name, plan) if self.benchmarked else results.refitted(name, plan)

    @property
    def _serves(self) -> bool:
        return self.what in ("retriever", "recommendations")

    def _check_flags(self) -> None:
        if self.with_ranker and not self._serves:
            raise InputError("--with-ranker is for --what retriever or recommendations.")
        if self.labels == "validation" and self.what != "training":
            raise InputError("--labels is for --what training.")
        if is_remote(self.to) and self.what != "recommendations":
            raise InputError("--to must be a local folder, except for --what recommendations.")

    def _scheduler(self, folder: Folder, config: Path | None) -> str | None:
        with suppress(InputError):  # exporting does not need the settings
            return self.scheduler or Project.open(config, folder.root).settings.scheduler
        return None
