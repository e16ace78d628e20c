"""Which assets a run from the command line selects. Dagster itself skips nothing."""

from collections.abc import Iterable, Sequence

import dagster as dg

from assets.artifacts.store import ArtifactStore
from assets.dataset import Dataset
from assets.defs import advice, publishing, timing
from warehouse.report import FILES
from warehouse.storage.folder import Folder


def stale_assets(
    wanted: Iterable[dg.AssetKey], datasets: Sequence[Dataset], store: ArtifactStore, folder: Folder
) -> list[dg.AssetKey]:
    """Those without a sound artifact, or whose output was lost, and all that follows from them."""
    by_name = {dataset.name: dataset for dataset in datasets}

    def output_is_there(key: dg.AssetKey) -> bool:
        match key.path:
            case [dataset, "published"]:
                return publishing.is_published(by_name[dataset], store, folder)
            case [dataset, "timing", "published"]:
                return timing.is_published(by_name[dataset], store, folder)
            case [dataset, "advice"]:
                return advice.is_current_advice(by_name[dataset], folder)
            case [_, "report"]:
                return (folder.root / FILES["html"]).exists()
            case [_, "release", _] | [_, "live"]:  # they go by the clock, and by the service
                return False
        return True

    stale: list[dg.AssetKey] = []
    for key in wanted:
        outdated = any(dep.asset_key in stale for dep in store.specs[key].deps)
        if outdated or not store.is_fresh(key) or not output_is_there(key):
            stale.append(key)
    return stale


def unrecorded_inputs(
    stale: Sequence[dg.AssetKey], store: ArtifactStore, instance: dg.DagsterInstance
) -> list[dg.AssetKey]:
    """Inputs whose artifact is there, though Dagster's last materialization was of another."""
    inputs = [key for key in store.ancestors(*stale) if key not in stale]
    for record in instance.get_asset_records(inputs) if inputs else ():
        last, key = record.asset_entry.last_materialization, record.asset_entry.asset_key
        tags = (last and last.asset_materialization and last.asset_materialization.tags) or {}
        versions = (tags.get("dagster/code_version"), tags.get("dagster/data_version"))
        if versions == (store.specs[key].code_version, store.data_version(key)):
            inputs.remove(key)
    return inputs
