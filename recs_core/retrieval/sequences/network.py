"""The network in PyTorch. `states` computes the same from its exported weights."""

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor, nn

from recs_core.retrieval.sequences.gaps import GAPS
from recs_core.retrieval.sequences.states import NORM_EPSILON, Weights

_SCALE = 0.05


class Network(nn.Module):
    """An item's vector is its own plus the mean of its labels'. It is the input and the output."""

    def __init__(
        self, labels: csr_array, popularity: np.ndarray, width: int, hidden: int, dropout: float
    ) -> None:
        super().__init__()
        known = torch.tensor(popularity > 0)[:, None]  # a new item has only its labels
        self.items = nn.Parameter(_SCALE * torch.randn(len(popularity), width) * known)
        self.labels = nn.Parameter(_SCALE * torch.randn(labels.shape[1], width))
        self.gaps = nn.Parameter(_SCALE * torch.randn(GAPS, width))
        prior = np.log(np.maximum(popularity, 1), dtype=np.float32)
        self.bias = nn.Parameter(torch.tensor(prior - prior.mean()))
        self.label_ids = nn.Buffer(torch.tensor(labels.indices, dtype=torch.int64))
        self.label_starts = nn.Buffer(torch.tensor(labels.indptr[:-1], dtype=torch.int64))
        self.lstm = nn.LSTM(width, hidden, batch_first=True)
        self.output = nn.Linear(hidden, width)
        self.norm = nn.LayerNorm(width, NORM_EPSILON)
        self.dropout = nn.Dropout(dropout)

    def vectors(self) -> Tensor:
        if not len(self.labels):
            return self.items
        return self.items + nn.functional.embedding_bag(
            self.label_ids, self.labels, self.label_starts
        )

    def forward(self, vectors: Tensor, items: Tensor, gaps: Tensor) -> Tensor:
        embed = nn.functional.embedding
        given = self.dropout(embed(items, vectors) + embed(gaps, self.gaps))
        states: Tensor = self.norm(given + self.dropout(self.output(self.lstm(given)[0])))
        return states

    @torch.no_grad()
    def export(self) -> Weights:
        from_input, from_hidden, *biases = self.lstm.parameters()
        parts = (
            torch.column_stack([self.vectors(), self.bias]),
            self.gaps,
            torch.vstack([from_input.T, biases[0] + biases[1]]),
            from_hidden.T,
            torch.vstack([self.output.weight.T, self.output.bias]),
            torch.vstack([self.norm.weight, self.norm.bias]),
        )
        return Weights(*(part.detach().cpu().numpy().copy() for part in parts))
