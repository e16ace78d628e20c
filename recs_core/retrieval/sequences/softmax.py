"""The gradient of a sampled softmax, a tile at a time, so that its logits stay in the cache."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from recs_core.numerics.parallel import spans

_TILE_LOGITS = {"cpu": 1 << 19, "cuda": 1 << 26}


class Gradients(NamedTuple):
    states: Tensor
    negatives: Tensor
    offsets: Tensor
    positives: Tensor


@torch.no_grad()
def softmax_gradients(
    states: Tensor,
    negatives: Tensor,
    offsets: Tensor,
    positives: Tensor,
    leave_out: Callable[[slice, Tensor], object],
) -> Gradients:
    """Of the sum over rows of `log(e^positive + Σ e^(state·negative + offset)) − positive`."""
    result = Gradients(*map(torch.zeros_like, (states, negatives, offsets, positives)))
    tile = _TILE_LOGITS[states.device.type] // len(negatives) + 1
    scratch = states.new_empty(tile, len(negatives))
    for rows in spans(len(states), tile):
        own, positive = states[rows], positives[rows]
        logits = torch.addmm(offsets, own, negatives.T, out=scratch[: len(own)])
        peak = torch.maximum(logits.amax(1), positive)
        leave_out(rows, logits.sub_(peak[:, None]).clamp_(min=-40).exp_())
        against = logits.sum(1)
        share = 1 / (against + (positive - peak).clamp(min=-40).exp())
        result.states[rows] = (logits @ negatives) * share[:, None]
        result.negatives.addmm_(logits.T, own * share[:, None])
        result.offsets.addmv_(logits.T, share)
        result.positives[rows] = -against * share
    return result
