"""The artifacts that hold generators, merges and candidate lists."""

from typing import Annotated, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import AliasChoices, AliasPath, Field, PlainSerializer, PlainValidator

from assets.artifacts.base import Artifact
from assets.artifacts.results import EvaluationArtifact
from assets.artifacts.storage import ArtifactFiles, read_bytes
from recs_core.data.interactions import Interactions
from recs_core.numerics.arrays import offsets
from recs_core.retrieval.candidates import CandidateLists
from recs_core.retrieval.generators import GENERATORS, Generator, Model
from recs_core.retrieval.merges import MERGES, Merge

StoredGenerator = Annotated[
    Generator, PlainValidator(lambda t: GENERATORS.parse(t)), PlainSerializer(GENERATORS.dump)
]
StoredMerge = Annotated[
    Merge, PlainValidator(lambda t: MERGES.parse(t)), PlainSerializer(MERGES.dump)
]


class TuningArtifact(Artifact):
    """It has the table `trials`."""

    generator: StoredGenerator

    def lists(self, horizon: int) -> CandidateLists:
        """Horizon 0 is the validation split, and a backtest has earlier ones."""
        return read_lists(self.files.path(f"lists{horizon}.parquet"))


class LearnedMergesArtifact(EvaluationArtifact):
    """Its metrics are on validation. It also has the tables `selection` and `choices`."""

    plans: dict[str, dict[int, StoredMerge]]
    fallback: str | None = None
    crossed: list[dict[str, dict[int, StoredMerge]]] = Field(default_factory=list)


class ModelArtifact(Artifact):
    generator: StoredGenerator
    fit_seconds: float
    nbytes: int = 0
    host: dict[str, Any]
    """A row of `machine.hosts`."""
    own_code: str = Field(validation_alias=AliasChoices("own_code", AliasPath("identity", 1)))
    """The checksum of a `Custom` generator's source. Format 1 has it within `identity`."""

    def load(self) -> Model:
        return Model(self.generator.pinned(), self.files.arrays("model"))


def put_lists(
    files: ArtifactFiles, name: str, lists: CandidateLists, users: Interactions, scores: bool
) -> None:
    """One row a user. The warehouse's `candidates` view reads these files."""
    filled, starts = lists.filled(), offsets(lists.lengths)
    columns = {"user_id": users.user_ids.to_arrow().cast(pa.string()), "judged": users.lengths > 0}
    columns["items"] = pa.LargeListArray.from_arrays(starts, lists.items[filled])
    if scores:
        columns["scores"] = pa.LargeListArray.from_arrays(starts, lists.scores[filled])
    content = pa.BufferOutputStream()
    pq.write_table(
        pa.table(columns),
        content,
        compression="none",
        use_dictionary=["items.list.element"],
        write_statistics=False,
    )
    files.put(name, memoryview(content.getvalue()))


def read_lists(path: str) -> CandidateLists:
    table = pq.ParquetFile(pa.BufferReader(read_bytes(path))).read(use_threads=False)
    items = table["items"].combine_chunks()
    scores = 0.0
    if "scores" in table.column_names:
        scores = table["scores"].combine_chunks().flatten().to_numpy()
    lengths = np.diff(items.offsets.to_numpy()).astype(np.int32)
    return CandidateLists.from_flat(items.flatten().to_numpy(), scores, lengths)
