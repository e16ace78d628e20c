"""The resource that every asset uses: the output folder, the artifact store and the cluster."""

import json
import os
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Self

import dagster as dg
import psutil
from pydantic import Field

from assets.artifacts.storage import owner_of
from assets.artifacts.store import ArtifactStore
from assets.artifacts.values import load_split
from assets.cluster import on_cluster
from recs_core.numerics.kernels import on_compile
from recs_core.progress import log
from recs_core.reading.queries.snapshot import one_snapshot
from warehouse.storage.folder import Folder, locked

PROCESS_TAG = "recs-bench/process"
TRIGGER_TAG = "recs-bench/trigger"


class Bench(dg.ConfigurableResource["Bench"]):
    """Holds the output folder's lock, so that nothing else of ours runs, times or prunes."""

    force: bool = Field(default=False, description="Recompute the selected assets regardless.")
    accept: bool = Field(default=False, description="Release although much has changed.")
    out: str
    artifacts: str
    scheduler: str | None = None
    graph: dg.ResourceDependency[ArtifactStore]

    @property
    def folder(self) -> Folder:
        return Folder(Path(self.out))

    @property
    def store(self) -> ArtifactStore:
        return replace(self.graph, root=self.artifacts)

    @property
    def owner(self) -> str:
        return owner_of(self.artifacts, self.folder)

    @contextmanager
    def yield_for_execution(self, context: dg.InitResourceContext) -> Iterator[Self]:
        assert context.run and context.instance
        run_id = context.run.run_id
        process = [run_id, socket.gethostname(), os.getpid(), psutil.Process().create_time()]
        context.instance.add_run_tags(run_id, {PROCESS_TAG: json.dumps(process)})
        with ExitStack() as stack:
            stack.enter_context(locked(self.folder))
            stack.enter_context(
                on_compile(lambda: log.info("Compiling kernels; this happens once."))
            )
            stack.enter_context(one_snapshot())
            stack.callback(self.store.forget)
            stack.callback(load_split.cache_clear)
            if self.scheduler:
                stack.enter_context(on_cluster(self.scheduler))
            yield self
