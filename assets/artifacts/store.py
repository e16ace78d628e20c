"""The content-addressed store. Dagster tracks versions, but never reuses a result by itself."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self, TypeVar

import dagster as dg

from assets.artifacts.base import Artifact
from assets.artifacts.code import digest
from assets.artifacts.values import StoredInputs
from recs_core.errors import InputError, IntegrityError
from recs_core.reading.addresses import checksums, own_stamps, source_files, stamps
from recs_core.reading.movielens import DownloadError

Kind = TypeVar("Kind", bound=Artifact)

SOURCES = "sources"
"""The metadata of an asset's definition that lists the outside files which it reads."""
OPTIONAL_INPUT = "optional_input"
"""The metadata that names an input which an asset waits for if it runs, and can do without."""


def with_stamps(version: str, sources: Sequence[str]) -> str:
    """An asset's code version, with a part that changes when a source file may have.

    So the UI marks the asset as unsynced. What follows the `+` is no part of an artifact's address,
    which has the file's content instead.
    """
    with suppress(InputError, OSError):
        return f"{version}+{digest(own_stamps(sources))[:8]}" if sources else version
    return version


@dataclass(frozen=True)
class ArtifactStore:
    """An artifact's address follows from the asset graph and the source files alone.

    So an asset can never read inputs that belong to different data or settings. Files are hashed,
    and artifacts verified, once until `forget`.
    """

    root: str
    specs: Mapping[dg.AssetKey, dg.AssetSpec]
    _versions: dict[dg.AssetKey, str] = field(default_factory=dict)
    _stamps: dict[dg.AssetKey, list[tuple[Path, int, int]]] = field(default_factory=dict)
    _checksums: dict[str, list[str]] = field(default_factory=dict)
    _found: dict[str, Artifact | None] = field(default_factory=dict)

    @classmethod
    def of(cls, root: str, assets: Iterable[dg.AssetsDefinition]) -> Self:
        return cls(root, {spec.key: spec for asset in assets for spec in asset.specs})

    def parents(self, key: dg.AssetKey) -> list[dg.AssetKey]:
        """Without an optional one, or the user's own assets, which only decide when ours run."""
        optional = self.specs[key].metadata.get(OPTIONAL_INPUT)
        own = (dep.asset_key for dep in self.specs[key].deps if dep.asset_key in self.specs)
        return sorted(each for each in own if "/".join(each.path[1:]) != optional)

    def ancestors(self, *keys: dg.AssetKey) -> list[dg.AssetKey]:
        """In the order of the definitions, in which each asset comes after its inputs."""
        found = set[dg.AssetKey]()
        for key in reversed(list(self.specs)):
            if key in found or key in keys:
                found.update(self.parents(key))
        return [key for key in self.specs if key in found]

    def sources(self, key: dg.AssetKey) -> list[str]:
        return list(self.specs[key].metadata.get(SOURCES, ()))

    def checksums(self, address: str) -> list[str]:
        if address not in self._checksums:
            self._checksums[address] = checksums(address)
        return self._checksums[address]

    def data_version(self, key: dg.AssetKey) -> str:
        """A hash of the asset's code and settings, its source files and its inputs' versions."""
        if key not in self._versions:
            inputs = [self.data_version(parent) for parent in self.parents(key)]
            sources = self.sources(key)
            self._stamps[key] = stamps(source_files(*sources))
            contents = [self.checksums(address) for address in sources]
            self._versions[key] = self.version_from(key, contents, inputs)
        return self._versions[key]

    def version_from(self, key: dg.AssetKey, *inputs: object) -> str:
        return digest(key.path[1:], str(self.specs[key].code_version).partition("+")[0], *inputs)

    def address(self, key: dg.AssetKey, version: str | None = None) -> str:
        return "/".join([self.root, *key.path, version or self.data_version(key)])

    def find(self, key: dg.AssetKey) -> Artifact | None:
        """The asset's current artifact, if it is there and whole."""
        artifact = self.at(self.address(key))
        return artifact if artifact and all(map(self.at, artifact.fold_addresses())) else None

    def at(self, address: str) -> Artifact | None:
        if address not in self._found:
            self._found[address] = Artifact.find(address)
        return self._found[address]

    def is_fresh(self, key: dg.AssetKey) -> bool:
        """Whether the asset's current artifact is there, whole, and has passed its checks."""
        with suppress(InputError, DownloadError, OSError):  # materializing it will say why
            artifact = self.find(key)
            return bool(artifact and not any(each.blocks for each in artifact.checks.values()))
        return False

    def load(self, key: dg.AssetKey, kind: type[Kind]) -> Kind:
        self.require(key)
        return kind.model_validate(dict(self.find(key) or ()))

    def inputs(self, keys: Iterable[dg.AssetKey]) -> StoredInputs:
        wholes = {"/".join(key.path[1:]): self.load(key, Artifact) for key in keys}
        by_fold = {
            name: list(filter(None, map(self.at, whole.fold_addresses()))) or [whole]
            for name, whole in wholes.items()
        }
        return StoredInputs(wholes, by_fold)

    def require(self, *keys: dg.AssetKey) -> None:
        """Refuse to go on unless these assets are fresh, and name the asset to start from."""
        if not (stale := [key for key in keys if not self.is_fresh(key)]):
            return
        first = next(key for key in [*self.ancestors(*stale), *stale] if not self.is_fresh(key))
        name = first.to_user_string()
        artifact = None
        with suppress(DownloadError):
            artifact = self.find(first)
        for check, offenders in artifact.checks.items() if artifact else ():
            if offenders.blocks:
                raise IntegrityError(offenders.describe(name, check))
        raise InputError(
            f"the asset {name} is out of date, missing or damaged. Materialize it and what follows "
            "it, or use `recs-bench run`."
        )

    def commit(self, key: dg.AssetKey, artifact: Artifact) -> None:
        for before in (self._stamps[each] for each in [key, *self.parents(key)]):
            if stamps(file for file, *_ in before) != before:
                raise InputError("its files changed while they were read. Run again.")
        artifact.commit()
        self._found[artifact.files.address] = artifact

    def forget(self) -> None:
        self._versions.clear()
        self._checksums.clear()
        self._found.clear()
