"""The `recs-bench` command. Each command imports what it needs, so `--help` and `sql` are quick."""

import sys
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Argument, Option

from recs_core.errors import InputError
from warehouse.folder import Folder

app = typer.Typer(
    help="Which candidate generator, or merge of generators, should you ship at your budget?",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Config = Annotated[
    Path | None, Option(metavar="FILE", help="The settings. Default: ./benchmark.toml, if present.")
]
Out = Annotated[Path, Option(metavar="DIR", help="The folder for results.")]
Name = Annotated[str | None, Option(help="A name for the data. Default: the file's.")]
User = Annotated[str | None, Option(help="The user column: a header name or a position from 1.")]
Item = Annotated[str | None, Option(help="The item column.")]
Value = Annotated[str | None, Option(help="The rating or count column, or 'none'.")]
Time = Annotated[str | None, Option(help="The time column, or 'none'.")]
OneDataset = Annotated[str | None, Option(help="The dataset. Default: the only one published.")]
RESULTS = Path("results")


@app.command()
def run(
    dataset: Annotated[
        list[str] | None, Option(help="ml-100k, ml-1m, demo, ... or one of yours. Repeatable.")
    ] = None,
    data: Annotated[str | None, Option(metavar="PATH", help="Your file, folder or glob.")] = None,
    name: Name = None,
    user: User = None,
    item: Item = None,
    value: Value = None,
    time: Time = None,
    split: Annotated[
        str | None, Option(metavar="KIND", help="cold-start, leave-one-out, time-cut or random.")
    ] = None,
    test: Annotated[str | None, Option(metavar="PATH", help="Your own held-out file.")] = None,
    suite: Annotated[str | None, Option(help="reference or full.")] = None,
    budgets: Annotated[str | None, Option(help="Such as 10,20,50.")] = None,
    force: Annotated[bool, Option("--force", help="Recompute everything.")] = False,
    no_timing: Annotated[bool, Option("--no-timing", help="Leave out the timings.")] = False,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="A Dask scheduler.")] = None,
    config: Config = None,
    out: Out = RESULTS,
) -> None:
    """Compute what is stale, and print the recall table."""
    from pipelines import running, terminal
    from pipelines.project import DEFAULT_DATASET, Project
    from pipelines.settings import anchor
    from pipelines.starter import name_for
    from warehouse.database import connect

    project = Project.open(config, out).using(scheduler)
    if name and not data:
        raise InputError("--name goes with --data. To run a dataset by name, use --dataset.")
    flags = _given(user=user, item=item, value=value, time=time, split=split, suite=suite)
    flags |= _given(test=anchor(test, Path.cwd()), budgets=_whole_numbers(budgets))
    usual = [] if data else list(project.settings.datasets) or [DEFAULT_DATASET]
    requests = project.requested(dataset or usual, flags)
    if data:
        requests[name or name_for(data)] = flags | {"path": anchor(data, Path.cwd())}

    with terminal.progress():
        outcome = running.run(project, requests, force, timed=not no_timing)
    if outcome.published:
        with connect(project.folder) as db:
            for each, reading in outcome.published.items():
                terminal.print_results(db, each, reading, timed=not no_timing)
        print(f"\nResults: {out / 'warehouse.duckdb'}\nReport:  {out / 'report.html'}")
    for problem in outcome.problems:
        print(f"error: {problem}", file=sys.stderr)
    if outcome.problems:
        raise typer.Exit(2 if outcome.bad_input else 1)


@app.command()
def sql(
    query: str,
    form: Annotated[
        Literal["table", "csv", "raw-csv", "json"],
        Option("--format", help="csv keeps a spreadsheet from reading text as a formula."),
    ] = "table",
    config: Config = None,
    out: Out = RESULTS,
) -> None:
    """Run a read-only query on the warehouse."""
    from warehouse.query import write_query

    write_query(Folder(out), query, form, sys.stdout)


@app.command()
def ui(
    port: Annotated[int, Option(min=1, max=65535)] = 3000, config: Config = None, out: Out = RESULTS
) -> None:
    """Start the Dagster UI and the nightly schedule, on 127.0.0.1."""
    from pipelines.ui import serve

    raise typer.Exit(serve(config, out, port))


@app.command()
def report(
    form: Annotated[Literal["html", "markdown"], Option("--format")] = "html",
    config: Config = None,
    out: Out = RESULTS,
) -> None:
    """Write the report, and print its path."""
    from warehouse.report import write_report

    print(write_report(Folder(out), form))


@app.command()
def init(
    path: Annotated[str | None, Argument(help="A log to inspect.")] = None,
    name: Name = None,
    user: User = None,
    item: Item = None,
    value: Value = None,
    time: Time = None,
    config: Config = None,
    out: Out = RESULTS,
) -> None:
    """Write a commented benchmark.toml."""
    from pipelines.starter import write_starter

    config = config or Path("benchmark.toml")
    write_starter(config, path, name, _given(user=user, item=item, value=value, time=time))
    print(config)


@app.command()
def export(
    to: Annotated[Path, Option(metavar="DIR", help="The folder to write to.")],
    dataset: OneDataset = None,
    retriever: Annotated[str | None, Option(help="A name from the recall table.")] = None,
    what: Annotated[
        Literal["retriever", "split", "trec", "training"],
        Option(help="A retriever to serve, the split, a TREC run with qrels, or a ranker's table."),
    ] = "retriever",
    benchmarked: Annotated[
        bool, Option("--benchmarked", help="Keep the fit on train rows; do not refit on all rows.")
    ] = False,
    budget: Annotated[
        int | None, Option(help="For trec and training. Default: the largest.")
    ] = None,
    config: Config = None,
    out: Out = RESULTS,
) -> None:
    """Export a fitted retriever, or data from the published results."""
    from assets.exports import Exporter
    from recs_core.saved import check_destination, save
    from warehouse.publications import require

    exporter = Exporter(require(Folder(out), dataset))
    if what == "split":
        written = exporter.split(to)
    elif retriever is None:
        raise InputError(f"name one with --retriever: {', '.join(exporter.publication.plans)}.")
    elif what == "retriever":
        check_destination(to)
        save(exporter.retriever(retriever, benchmarked), to)
        written = [to]
    else:
        written = (exporter.trec if what == "trec" else exporter.training)(retriever, budget, to)
    print(*written, sep="\n")


@app.command()
def compare(
    runs: Annotated[
        list[str] | None, Argument(help="The starts of two run ids. Default: the last two runs.")
    ] = None,
    dataset: OneDataset = None,
    config: Config = None,
    out: Out = RESULTS,
) -> None:
    """Set two runs side by side, paired by user if they share a split."""
    from pipelines.terminal import print_comparison
    from warehouse.compare import compare, pick
    from warehouse.publications import require

    before, after = pick(Folder(out), require(Folder(out), dataset).dataset, runs or [])
    print_comparison(before, after, *compare(before, after))


@app.command()
def forget(dataset: str, config: Config = None, out: Out = RESULTS) -> None:
    """Take a dataset out of the warehouse, the UI and the schedule. Its history stays."""
    from pipelines.forgetting import forget
    from pipelines.project import Project

    forget(Project.open(config, out), dataset)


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
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app()
    except (InputError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
