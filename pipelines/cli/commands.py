"""The `recs-bench` command. Each command imports what it needs, so `--help` and `sql` are quick."""

import atexit
import gc
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
from click import Choice, argument, option

from recs_core.errors import InputError
from recs_core.notes import counted
from warehouse.storage.folder import Folder

Command = Callable[..., None]
PATH = click.Path(path_type=Path)


def _together(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    def add(command: Command) -> Command:
        for each in reversed(options):
            command = each(command)
        return command

    return add


_places = _together(
    option("--config", type=PATH, help="The settings. Default: ./benchmark.toml, if present."),
    option("--out", type=PATH, default="results", help="The folder for results. Default: results."),
)
_name_and_roles = _together(
    option("--name", help="A name for the data. Default: the file's."),
    option("--query", metavar="SQL", help="What gives the log, from a database or from files."),
    option("--table", help="The table that holds the log."),
    option("--user", help="The user column: a header name or a position from 1."),
    option("--item", help="The item column."),
    option("--value", help="The rating or count column, or 'none'."),
    option("--time", help="The time column, or 'none'."),
    option("--session", help="The column with the id of a visit, basket or order, or 'none'."),
    option(
        "--placement",
        metavar="KIND",
        help="Where the list is shown: user, session, basket or item.",
    ),
)
_scheduler = option("--scheduler", metavar="ADDRESS", help="A Dask scheduler.")
_one_dataset = option("--dataset", help="The dataset. Default: the only one published.")


@click.group(context_settings={"max_content_width": 100})
def app() -> None:
    """Which candidate generator, or merge of generators, should you ship at your budget?"""


@app.command()
@option("--dataset", multiple=True, help="ml-100k, ml-1m, demo, ... or one of yours. Repeatable.")
@option("--data", metavar="PATH", help="Your file, folder, glob or database.")
@_name_and_roles
@option("--split", metavar="KIND", help="cold-start, leave-one-out, time-cut or random.")
@option("--horizon", help="Backtest: hold out this long after each cut, such as 7d.")
@option("--folds", type=int, help="How many horizons to backtest. Default: 4.")
@option("--until", metavar="DATE", help="Where the latest ends. Default: it moves with the log.")
@option("--baseline", metavar="NAME", help="The retriever in production. Default: MostPopular.")
@option(
    "--allow-repeats/--no-allow-repeats",
    default=None,
    help="Count items that a user has had. Default: if a tenth of the rows repeat one.",
)
@option("--ties", metavar="ORDER", help="The order of equal times: shuffle, item or row.")
@option("--test", metavar="PATH", help="Your own held-out file.")
@option("--items", metavar="PATH", help="A table of item attributes, or 'none'.")
@option("--users", metavar="PATH", help="A table of user attributes, or 'none'.")
@option("--ranker/--no-ranker", default=None, help="Reorder the candidates, and judge the top ten.")
@option("--suite", help="reference, standard, full or neural.")
@option("--budgets", help="Such as 10,20,50.")
@option("--all", "everything", is_flag=True, help="Print every retriever, not only the leaders.")
@option("--force", is_flag=True, help="Recompute everything.")
@option("--no-timing", is_flag=True, help="Leave out the timings.")
@option("--no-release", is_flag=True, help="Leave out the [release] of the settings.")
@option("--accept", is_flag=True, help="Release this once, despite a large change or a rollback.")
@_scheduler
@_places
def run(
    dataset: tuple[str, ...],
    data: str | None,
    name: str | None,
    test: str | None,
    items: str | None,
    users: str | None,
    budgets: str | None,
    everything: bool,
    force: bool,
    no_timing: bool,
    no_release: bool,
    accept: bool,
    scheduler: str | None,
    config: Path | None,
    out: Path,
    **settings: str | int | None,
) -> None:
    """Compute what is stale, and print the recall table and the advice."""
    from pipelines.cli import results, terminal
    from pipelines.cli.starter import name_for
    from pipelines.orchestration import running
    from pipelines.project import DEFAULT_DATASET, Project
    from pipelines.settings import anchor
    from warehouse.prose.advice import Advice
    from warehouse.storage.database import connect

    project = Project.open(config, out).using(scheduler)
    if name and not data:
        raise InputError("--name goes with --data. To run a dataset by name, use --dataset.")
    files = {"test": test, "items": items, "users": users}
    paths = {key: anchor(path, Path.cwd()) for key, path in files.items()}
    flags = _given(**settings, **paths, budgets=_whole_numbers(budgets))
    usual = [] if data else list(project.settings.datasets) or [DEFAULT_DATASET]
    requests = project.requested(list(dataset) or usual, flags)
    if data:
        path = str(anchor(data, Path.cwd()))
        requests[name or name_for(path)] = flags | {"path": path}

    with terminal.progress():
        outcome = running.run(project, requests, force, not no_timing, not no_release, accept)
    if outcome.published:
        with connect(project.folder) as db:
            advice = {each: Advice.read(db, each) for each in outcome.published}
            for each, reading in outcome.published.items():
                results.print_tables(db, advice[each], reading, not no_timing, everything)
        print(f"\nResults: {out / 'warehouse.duckdb'}\nReport:  {out / 'report.html'}")
        for own in advice.values():
            results.print_advice(own)
    for problem in outcome.problems:
        print(f"error: {problem}", file=sys.stderr)
    if outcome.problems:
        sys.exit(2 if outcome.bad_input else 1)


@app.command()
@argument("query")
@option(
    "--format",
    "form",
    type=Choice(["table", "csv", "raw-csv", "json"]),
    default="table",
    help="csv keeps a spreadsheet from reading text as a formula.",
)
@_places
def sql(query: str, form: str, config: Path | None, out: Path) -> None:
    """Run a read-only query on the warehouse."""
    from warehouse.query import write_query

    write_query(Folder(out), query, form, sys.stdout)


@app.command()
@option("--port", type=click.IntRange(1, 65535), default=3000, show_default=True)
@_places
def ui(port: int, config: Path | None, out: Path) -> None:
    """Start the Dagster UI and the nightly schedule, on 127.0.0.1."""
    from pipelines.cli.ui import serve

    sys.exit(serve(config, out, port))


@app.command()
@option("--format", "form", type=Choice(["html", "markdown"]), default="html", show_default=True)
@_places
def report(form: str, config: Path | None, out: Path) -> None:
    """Write the report, and print its path."""
    from warehouse.report import write_report

    print(write_report(Folder(out), form))


@app.command()
@argument("path", required=False)
@option("--example", is_flag=True, help="Write a generated shop too, to try everything on.")
@_name_and_roles
@_places
def init(
    path: str | None,
    example: bool,
    name: str | None,
    config: Path | None,
    out: Path,
    **roles: str | None,
) -> None:
    """Write a commented benchmark.toml, for the log at PATH if one is given."""
    from pipelines.cli.starter import write_starter
    from pipelines.example import write_example

    config = config or Path("benchmark.toml")
    if example and _given(path=path, name=name, **roles):
        raise InputError("--example brings its own log, so it takes no path, name or columns.")
    if example:
        print(*write_example(config), "Next: recs-bench run", sep="\n")
    else:
        write_starter(config, path, name, _given(**roles))
        print(config)


@app.command()
@option("--to", required=True, help="The folder to write to; for recommendations, any address.")
@_one_dataset
@option("--retriever", help="A name from the recall table, or 'advice'.")
@option(
    "--what",
    type=Choice(["retriever", "split", "trec", "training", "recommendations"]),
    default="retriever",
    help="A retriever to serve, the split, a TREC run, a ranker's table, or all lists.",
)
@option("--benchmarked", is_flag=True, help="Keep the fit on train rows; do not refit on all rows.")
@option("--with-ranker", is_flag=True, help="Serve both stages.")
@option(
    "--labels",
    type=Choice(["held-out", "validation"]),
    default="held-out",
    help="For training. A ranker that learns from validation labels can be judged here.",
)
@option("--budget", type=int, help="For lists (default: the largest), or the advice.")
@_scheduler
@_places
def export(config: Path | None, out: Path, **given: Any) -> None:
    """Export a fitted retriever, or data from the published results."""
    from pipelines.cli.exporting import Export

    print(*Export(**given).write(Folder(out), config), sep="\n")


@app.command()
@argument("folders", metavar="FOLDER...", type=PATH, nargs=-1, required=True)
@option("--port", type=click.IntRange(1, 65535), default=8000, show_default=True)
@option("--host", default="127.0.0.1", show_default=True)
@option("--workers", type=click.IntRange(1), default=1, help="Processes, which share the arrays.")
@option("--unavailable", metavar="PATH", help="The items to leave out, which it follows.")
@option(
    "--state",
    envvar="RECS_BENCH_STATE",
    metavar="PATH",
    help="Where fresh events are kept: a file, or redis://HOST. Default: beside each folder.",
)
@option("--log", type=PATH, help="A folder in which to record every answer.")
@option("--challenger", type=PATH, help="Another export, to try against FOLDER's.")
@option("--trial", type=Choice(["split", "interleave"]), help="How to try the challenger.")
def serve(folders: tuple[Path, ...], **flags: Any) -> None:
    """Serve the export or release in FOLDER over HTTP, and follow it as it changes.

    With several, each one's routes lie under the folder's name, as in /cart/retrieve.
    """
    from pipelines.cli.serving import serve

    serve(folders, **flags)


@app.command()
@argument("version", required=False)
@option("--dataset", help="The dataset whose release it is. Default: the only one with a release.")
@_places
def rollback(version: str | None, dataset: str | None, config: Path | None, out: Path) -> None:
    """Put the [release]'s previous version, or VERSION, back into service, and end any trial."""
    from assets.releases import roll_back
    from pipelines.cli import terminal
    from pipelines.project import Project

    project = Project.open(config, out)
    release = project.release_of(dataset)
    with terminal.progress():
        try:
            roll_back(release, project.folder, version)
        finally:  # the swap may be done although its recommendations are not
            if serving := release.versions.current():
                from pipelines.orchestration.running import show_in_service

                show_in_service(project.folder, serving, release.to)


@app.command()
@_one_dataset
@option("--retriever", help="A name from the recall table. Default: the advised one.")
@option("--budget", type=int, help="Default: every budget.")
@_places
def gate(
    dataset: str | None, retriever: str | None, budget: int | None, config: Path | None, out: Path
) -> None:
    """Exit with 3 if a retriever is worse than the one in service or the baseline, or over a cap.

    It prints the evidence as Markdown.
    """
    from pipelines.cli.freshness import incumbents, require_fresh
    from warehouse.gate import gate
    from warehouse.storage.publications import require

    folder = Folder(out)
    publication = require(folder, dataset)
    require_fresh(folder, publication, config)
    ruling = gate(
        folder, publication, retriever, budget, incumbents(folder, publication.dataset, config)
    )
    print(ruling.markdown)
    sys.exit(0 if ruling.passed else 3)


@app.command()
@argument("runs", nargs=-1)
@_one_dataset
@_places
def compare(runs: tuple[str, ...], dataset: str | None, config: Path | None, out: Path) -> None:
    """Set two runs side by side, paired by user if they share a split.

    RUNS are the starts of two run ids. Default: the last two runs.
    """
    from pipelines.cli.results import print_comparison
    from warehouse.compare import compare, pick
    from warehouse.storage.publications import require

    before, after = pick(Folder(out), require(Folder(out), dataset).dataset, runs)
    print_comparison(before, after, *compare(before, after))


@app.command()
@argument("dataset")
@_places
def forget(dataset: str, config: Path | None, out: Path) -> None:
    """Take a dataset out of the warehouse, the UI and the schedule. Its history stays."""
    from pipelines.cli.forgetting import forget
    from pipelines.project import Project

    forget(Project.open(config, out), dataset)


@app.command()
@option("--user", "users", multiple=True, metavar="ID", help="A user to erase. Repeatable.")
@option("--file", metavar="PATH", help="A file of such ids.")
@option(
    "--state",
    "states",
    multiple=True,
    envvar="RECS_BENCH_STATE",
    metavar="PATH",
    help="Any --state of the service. Repeatable.",
)
@_places
def erase(
    users: tuple[str, ...],
    file: str | None,
    states: tuple[str, ...],
    config: Path | None,
    out: Path,
) -> None:
    """Remove users from all that is stored, and leave them out of later runs."""
    from pipelines.erasure.erase import OUT_OF_REACH, erase
    from pipelines.project import Project
    from recs_core.reading.files.items import read_user_ids

    ids = [*filter(None, map(str.strip, users)), *(read_user_ids(file) if file else ())]
    if not (ids := list(dict.fromkeys(ids))):
        raise InputError("name the users with --user or --file.")
    project = Project.open(config, out)
    if not project.folder.root.is_dir():
        raise InputError(f"there are no results in {out}. Give the --out that your runs use.")
    print(f"Erasing {counted(len(ids), 'user')}. These are removed:")
    for removed in erase(project, ids, states):
        print(f"- {removed}", flush=True)
    print("These are out of reach:", *(f"- {each}" for each in OUT_OF_REACH), sep="\n")
    print("The next run computes everything again. Until then, `export` and `gate` ask for it.")


def _given(**flags: Any) -> dict[str, Any]:
    return {key: value for key, value in flags.items() if value is not None}


def _whole_numbers(text: str | None) -> list[int] | None:
    try:
        return None if text is None else [int(number) for number in text.split(",")]
    except ValueError:
        raise InputError(
            f"--budgets needs whole numbers, such as 10,20,50, not {text!r}."
        ) from None


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        # On Windows, a redirected stream would have a code page that holds few characters.
        encoding = None if stream.isatty() else "utf-8"
        stream.reconfigure(encoding=encoding, errors="backslashreplace")  # type: ignore[union-attr]
    # Dagster, Numba and SciPy make a great many objects that last. Searching them for cycles, while
    # they are imported and again on the way out, would take a tenth of a short run.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    try:
        sys.exit(app(standalone_mode=False) or 0)
    except click.Abort:
        sys.exit(130)
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except (InputError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
