"""What the UI is told about the assets, the jobs and the instance."""

from pathlib import Path

import pytest
import yaml

from pipelines.orchestration.definitions import definitions

CHECKOUT = Path(__file__).parents[3]


@pytest.fixture
def defs(empty):
    empty.configure(suite="full", repeats=1)
    return definitions(empty.project, [empty.project.dataset("demo", {})])


def test_every_asset_has_a_description_a_group_and_kinds(defs):
    for spec in defs.resolve_all_asset_specs():
        assert spec.description and spec.kinds and spec.group_name.startswith("demo_"), spec.key


def test_the_timing_assets_alone_are_machine_specific(defs):
    for spec in defs.resolve_all_asset_specs():
        is_timing = spec.key.path[1] == "timing"
        assert spec.tags.get("machine_specific") == ("true" if is_timing else None), spec.key


def test_the_quality_and_timing_jobs_divide_the_benchmark(defs):
    quality, timing, both = (
        defs.resolve_job_def(name).asset_layer.executable_asset_keys
        for name in ("quality", "timing", "benchmark")
    )
    assert quality | timing == both
    assert {key.path[1] for key in quality & timing} == {"advice", "report"}
    assert {key.path[1] for key in timing} == {"timing", "advice", "report"}


def test_the_checkouts_instance_is_that_of_the_default_output_folder():
    ours, checkouts = (
        yaml.safe_load((CHECKOUT / folder / "dagster.yaml").read_text())
        for folder in ("pipelines/orchestration", ".")
    )
    assert checkouts == ours | {"storage": {"sqlite": {"base_dir": "results/dagster"}}}
