"""The published benchmark's questions about merges, answered for any dataset."""

import json
from collections.abc import Callable
from typing import Any, TypeAlias

import polars as pl

from recs_core.notes import at_budgets

Row: TypeAlias = dict[str, Any]
Answer: TypeAlias = tuple[str, dict[str, Any]]


def findings(recall: pl.DataFrame, deltas: pl.DataFrame, retrievers: pl.DataFrame) -> pl.DataFrame:
    """One row a question. The sixth, on cost, needs timings, and the warehouse answers it."""
    cells = (
        recall.select("retriever", "budget", "recall")
        .join(deltas.drop("recall"), on=["retriever", "budget"], how="left", maintain_order="left")
        .join(retrievers, on="retriever", maintain_order="left")
        .filter(pl.col("kind") != "auto")  # it would count its choice twice
        .to_dicts()
    )
    rows = []
    for number, (topic, question, answer) in enumerate(_QUESTIONS, 1):
        text, figures = answer(cells)
        rows.append((number, topic, question, text, json.dumps(figures)))
    return pl.DataFrame(rows, ["number", "topic", "question", "answer", "figures"], orient="row")


def _when_merges_gain(cells: list[Row]) -> Answer:
    merges = [cell for cell in cells if cell["delta"] is not None]
    if not merges:
        return "No merge was benchmarked.", {}
    budgets = sorted({cell["budget"] for cell in merges})
    pays = [cell for cell in merges if cell["verdict"] == "pays"]
    outright = [cell for cell in merges if cell["verdict_vs_best_single"] == "pays"]
    all_lose = [n for n in budgets if all(c["delta"] < 0 for c in merges if c["budget"] == n)]
    ahead = sum(cell["delta"] > 0 for cell in merges)
    top = max(merges, key=lambda c: c["delta"])
    text = (
        f"Of {len(merges)} merge cells, {_count(outright)} clearly beat the best single generator. "
        f"{ahead} are ahead of their own best member, {_count(pays)} of them clearly; the best "
        f"delta is {top['delta']:+.3f} ({top['retriever']} at N = {top['budget']})."
    )
    if all_lose:
        text += f" Every merge trails its best member at {at_budgets(all_lose)}."
    return text, {
        "cells": len(merges),
        "ahead": ahead,
        "pays": len(pays),
        "pays_vs_best_single": len(outright),
        "largest_delta": top["delta"],
        "every_merge_trails_at": all_lose,
    }


def _weak_partner(cells: list[Row]) -> Answer:
    losses = [cell for cell in cells if (cell["delta"] or 0) < 0]
    if not losses:
        return "No merge trails its best member.", {}
    worst = min(losses, key=lambda cell: cell["delta"])
    alone = {c["retriever"]: c["recall"] for c in cells if c["budget"] == worst["budget"]}
    at_budget = json.loads(worst["params"]).get("by_budget", {}).get(str(worst["budget"]), worst)
    weakest = min(at_budget["members"], key=alone.__getitem__)
    text = (
        f"The largest loss is {worst['delta']:+.3f}, for {worst['retriever']} at "
        f"N = {worst['budget']}: {weakest} alone reaches {alone[weakest]:.3f} there, and "
        f"{worst['best_member']} {alone[worst['best_member']]:.3f}."
    )
    return text, {key: worst[key] for key in ("retriever", "budget", "delta")} | {
        "weakest": weakest
    }


def _third_member(cells: list[Row]) -> Answer:
    turns = [cell for cell in cells if cell["kind"] == "round-robin"]
    gains = []
    for trio in (cell for cell in turns if len(cell["members"]) == 3):
        pairs = [
            cell["recall"]
            for cell in turns
            if cell["budget"] == trio["budget"]
            and len(set(cell["members"]) & set(trio["members"])) == len(cell["members"]) == 2
            and _conceals(cell) == _conceals(trio)
        ]
        if pairs:
            gains.append(trio["recall"] - max(pairs))
    if not gains:
        return "The suite has no round-robin merge of three members and of two of them.", {}
    text = (
        f"Under round-robin, three members differ from the best pair of them by "
        f"{min(gains):+.3f} to {max(gains):+.3f}."
    )
    return text, {"least": min(gains), "most": max(gains)}


def _best_single(cells: list[Row]) -> Answer:
    best: dict[str, list[int]] = {}
    unbeaten: dict[str, list[int]] = {}
    for n in sorted({cell["budget"] for cell in cells}):
        here = [cell for cell in cells if cell["budget"] == n]
        top = max((c for c in here if c["delta"] is None), key=lambda cell: cell["recall"])
        best.setdefault(top["retriever"], []).append(n)
        if all(cell["recall"] <= top["recall"] for cell in here):
            unbeaten.setdefault(top["retriever"], []).append(n)
    hollow = sum(
        cell["delta"] > 0 > cell["delta_vs_best_single"] for cell in cells if cell["delta"]
    )
    leaders = "; ".join(f"{name} at {at_budgets(budgets)}" for name, budgets in best.items())
    text = f"The best single generator is {leaders}."
    text += "".join(
        f" {name} is unbeaten at {at_budgets(budgets)}." for name, budgets in unbeaten.items()
    )
    if hollow:
        text += f" In {hollow} cells a merge beats its own members and still trails it."
    return text, {"best": best, "unbeaten": unbeaten, "beat_members_but_trail": hollow}


def _rrf_or_round_robin(cells: list[Row]) -> Answer:
    def by_members(kind: str) -> dict[tuple[Any, ...], float]:
        plain = (cell for cell in cells if cell["kind"] == kind and not _conceals(cell))
        return {(cell["budget"], *cell["members"]): round(cell["recall"], 3) for cell in plain}

    rrf, turns = by_members("rrf"), by_members("round-robin")
    gaps = [rrf[key] - turns[key] for key in rrf if key in turns]
    if not gaps:
        return "No set of members was merged both ways.", {}
    wins = sum(gap > 0 for gap in gaps)
    losses = sum(gap < 0 for gap in gaps)
    ties = len(gaps) - wins - losses
    text = (
        f"At three decimals, RRF against round-robin wins {wins}, ties {ties} and loses {losses}."
    )
    return text, {"wins": wins, "ties": ties, "losses": losses}


def _conceals(cell: Row) -> int:
    return int(json.loads(cell["params"])["conceal_top"])


def _count(cells: list[Row]) -> str:
    return f"{len(cells)} (at {at_budgets(cell['budget'] for cell in cells)})" if cells else "none"


_QUESTIONS: list[tuple[str, str, Callable[[list[Row]], Answer]]] = [
    ("when_merges_gain", "At which budgets do merges gain?", _when_merges_gain),
    ("weak_partner", "What does a weak partner cost?", _weak_partner),
    ("third_member", "What does a third member add?", _third_member),
    ("best_single", "Which single generator is best, and is it beaten?", _best_single),
    ("rrf_or_round_robin", "RRF or round-robin?", _rrf_or_round_robin),
]
