"""The runner that stores nothing: a stage runs when its value is first read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from recs_core.experiment.stage import FoldStage, Output, Read, Stage
from recs_core.experiment.stages.splitting import Divide
from recs_core.notes import Note


@dataclass(frozen=True)
class InMemory:
    split: Divide
    given: Mapping[str, Any] = field(default_factory=dict)
    """Values that stand in for those of some stages, by name."""
    fold: int = 0
    outputs: dict[tuple[str, int | None], Output[Any]] = field(default_factory=dict)

    def __getitem__(self, stage: Stage[Read]) -> Read:
        is_given = stage.name in self.given
        value: Read = self.given[stage.name] if is_given else self._output(stage).require()
        return value

    def notes(self, stage: Stage[Any]) -> Sequence[Note]:
        return self._output(stage).notes

    @property
    def folds(self) -> list["InMemory"]:
        self._output(self.split)
        count = sum(name == self.split.name for name, _ in self.outputs)
        return [replace(self, fold=number) for number in range(count)]

    def _output(self, stage: Stage[Any]) -> Output[Any]:
        key = (stage.name, self.fold if isinstance(stage, FoldStage) else None)
        if key in self.outputs:
            return self.outputs[key]
        if stage is self.split:
            folds = list(self.split.folds(self))
            notes = self.split.notes([fold.value for fold in folds], folds[0].notes)
            folds[0] = replace(folds[0], notes=notes)
            self.outputs.update({(stage.name, number): each for number, each in enumerate(folds)})
        elif isinstance(stage, FoldStage):
            others = [each.value for (name, _), each in self.outputs.items() if name == stage.name]
            self.outputs[key] = stage.run_beside(self, others)
        else:
            self.outputs[key] = stage.run(replace(self, fold=0))
        return self.outputs[key]
