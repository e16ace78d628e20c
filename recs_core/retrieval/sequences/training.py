"""Training the network to predict each next row, on a GPU if there is one."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from threading import Lock
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor
from torch.optim.swa_utils import AveragedModel

from recs_core.data.interactions import Interactions
from recs_core.retrieval.sequences.batches import PADDING, Batches, Minibatch
from recs_core.retrieval.sequences.gaps import GAPS, UNKNOWN
from recs_core.retrieval.sequences.network import Network
from recs_core.retrieval.sequences.softmax import softmax_gradients
from recs_core.retrieval.sequences.states import Weights

_FEW_REPEATS = 0.01
_RECENCY = 5
"""The average of the weights counts step t in proportion to t to this power."""
_turn = Lock()


class Hyperparameters(NamedTuple):
    width: int
    hidden: int
    window: int
    dropout: float
    learning_rate: float
    weight_decay: float
    negatives: int
    seed: int


def epochs(train: Interactions, labels: csr_array, settings: Hyperparameters) -> Iterator[Weights]:
    """The weights after each epoch, without end.

    They are a running average, which does what a falling rate would without knowing the last epoch.
    """
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    random = torch.Generator().manual_seed(settings.seed)
    torch.cuda.manual_seed_all(settings.seed)
    with _drawing_from(random):
        network = Network(
            labels, train.popularity, settings.width, settings.hidden, settings.dropout
        )
    average = AveragedModel(network.to(device), multi_avg_fn=_move_average)
    groups: list[dict[str, Any]] = [
        {"params": [p for p in network.parameters() if p.ndim > 1]},
        {"params": [p for p in network.parameters() if p.ndim == 1], "weight_decay": 0},
    ]
    optimizer = torch.optim.AdamW(
        groups, settings.learning_rate, (0.9, 0.98), weight_decay=settings.weight_decay, fused=True
    )
    batches = Batches(train, settings.window, settings.negatives, settings.seed)
    has_repeats = train.popularity.sum() < (1 - _FEW_REPEATS) * len(train)
    is_trained = np.zeros(GAPS, bool)
    while True:
        with _drawing_from(random):
            for batch in batches.epoch():
                optimizer.zero_grad()
                backpropagate(network, batch, has_repeats)
                optimizer.step()
                average.update_parameters(network)
                is_trained[batch.gaps] = True
        weights = cast(Network, average.module).export()
        weights.gaps[~is_trained] = weights.gaps[UNKNOWN]  # such as minutes, in a log of dates
        yield weights


@contextmanager
def _drawing_from(random: torch.Generator) -> Iterator[None]:
    """PyTorch's random state and threads are the whole process's, so fits take turns with them."""
    with _turn, torch.random.fork_rng(devices=[]):
        threads = torch.get_num_threads()
        torch.set_num_threads(1)  # the order of its sums, and so the weights, follow the count
        torch.set_rng_state(random.get_state())
        try:
            yield
        finally:
            random.set_state(torch.get_rng_state())
            torch.set_num_threads(threads)


def _move_average(
    averages: Sequence[Tensor], latest: Sequence[Tensor], steps: Tensor | int
) -> None:
    for average, value in zip(averages, latest, strict=True):
        average.lerp_(value, (_RECENCY + 1) / (int(steps) + _RECENCY + 1))


def backpropagate(network: Network, batch: Minibatch, has_repeats: bool) -> None:
    """In a log without repeats, an item that the user already has is no rival to the next one."""
    items, gaps, targets, negatives, log_chances, first_seen = (
        torch.from_numpy(np.ascontiguousarray(each)).to(network.bias.device) for each in batch
    )
    windows, positions = (filled := targets != PADDING).nonzero().T
    vectors = network.vectors()
    targets = targets[filled]
    states = network(vectors, items, gaps)[filled]
    positives = (states * vectors.index_select(0, targets)).sum(1)
    positives = positives + network.bias.index_select(0, targets)
    offsets = network.bias.index_select(0, negatives) - log_chances
    first_seen, positions, negative_ids = first_seen.float(), positions.float(), negatives.float()

    def leave_out(rows: slice, shares: Tensor) -> None:
        if has_repeats:
            shares.mul_((negative_ids - targets[rows, None]).ne_(0))
        else:
            shares.mul_(first_seen.index_select(0, windows[rows]).gt_(positions[rows, None]))

    given = (states, vectors.index_select(0, negatives), offsets, positives)
    gradients = softmax_gradients(*given, leave_out)
    torch.autograd.backward(given, [each / len(states) for each in gradients])
