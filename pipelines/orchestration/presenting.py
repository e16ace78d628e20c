"""How a dataset's assets appear in the UI."""

from collections.abc import Iterable

import dagster as dg

from assets.artifacts.code import digest

_STAGES = ("data", "tuning", "lists", "results", "timing", "answer", "release")


def presented(assets: Iterable[dg.AssetsDefinition]) -> list[dg.AssetsDefinition]:
    """Each asset must come after its inputs.

    Its group gets the name of its dataset, and a number for its place in the method. Dagster marks
    an asset as unsynced only when its own version changes, so that takes in those of its inputs.
    """
    versions: dict[dg.AssetKey, str] = {}
    assets = list(assets)
    used = {spec.group_name for asset in assets for spec in asset.specs}
    numbers = {stage: n for n, stage in enumerate((s for s in _STAGES if s in used), 1)}

    def present(spec: dg.AssetSpec) -> dg.AssetSpec:
        inputs = sorted(versions.get(dep.asset_key, "") for dep in spec.deps)
        versions[spec.key] = version = f"{spec.code_version}+{digest(inputs)[:8]}"
        dataset = spec.key.path[0].replace("-", "_")
        stage = str(spec.group_name)
        group = f"{dataset}_{numbers[stage]}_{stage}"
        return spec.replace_attributes(group_name=group, code_version=version)

    return [asset.map_asset_specs(present) for asset in assets]
