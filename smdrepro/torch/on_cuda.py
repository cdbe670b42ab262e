"""The optimiser's step on a GPU: one launch for many tensors, on PyTorch's current stream."""

from typing import Any

import numpy as np
import torch

from smdrepro.simd import any_lane, first_lane, inline, select
from smdrepro.simd.card_arrays import CardArray, to_card
from smdrepro.simd.cards import using
from smdrepro.simd.memory import at
from smdrepro.torch.kernel import Precision, Rule, pieces_of, watchful_step

_PIECE = 2**13  # Weights for one block of threads.
_ROW = 6


@inline
def _step_piece(team: Any, rule: Rule, precision: Precision, table: Any) -> None:
    """A piece that fails has its size in the table set to zero."""
    row = at(table, first_lane(team.runs) * _ROW)
    size, addresses = row[0], [row[column] for column in range(1, _ROW)]
    piece = team.resized(size)
    went_well = watchful_step(piece, rule, precision, addresses)
    if any_lane(piece.max(select(went_well, piece.zero, 1.0)) > 0):
        row[0] = 0


def _queue_of(device: torch.device) -> tuple[int, int]:
    """The card's number, and the handle of the stream that PyTorch is using on it."""
    return device.index, torch.cuda.current_stream(device).cuda_stream


def step_on_cuda(device: torch.device, rule: Rule, precision: Precision, rows: Any) -> bool:
    """A row has a tensor's size and the addresses of its `Vectors`."""
    pieces = pieces_of(rows, precision, _PIECE) if rule.psi.separable else np.array(rows)
    table, (card, stream) = torch.from_numpy(pieces).to(device), _queue_of(device)
    with using(card) as gpu:
        there = CardArray(card, table.data_ptr(), table.shape, np.int64, table)
        arguments = to_card(card, (rule, precision, there))  # A potential may hold arrays.
        launch = gpu.Launch(card, _step_piece, gpu.STREAMING, precision.dual, *arguments)
        launch.start(len(pieces), 1, stream)
    return bool(table[:, 0].all())
