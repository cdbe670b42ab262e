"""The optimiser's step on tensors in the host's memory."""

import functools
from collections.abc import Iterator
from typing import Any

from smdrepro.engine.threads import PIECE, share_out
from smdrepro.simd.jit import quick_kernel
from smdrepro.simd.packs import zeros
from smdrepro.simd.teams import OneRun
from smdrepro.torch.kernel import Precision, Rule, pieces_of, watchful_step

_PACK_BYTES = 64


@functools.partial(quick_kernel, n_frozen=2)
def _step_piece(rule: Rule, precision: Precision, size: int, *addresses: int) -> Any:
    team = OneRun(zeros(1, int), size, _PACK_BYTES // precision.dual.itemsize, precision.dual)
    return watchful_step(team, rule, precision, addresses)


@functools.lru_cache(16)  # Tensors mostly stay where they are from step to step.
def _pieces(precision: Precision, *rows: tuple[int, ...]) -> Any:
    return pieces_of(rows, precision, PIECE).tolist()


def step_on_cpu(rule: Rule, precision: Precision, rows: list[tuple[int, ...]]) -> bool:
    """A row has a tensor's size and the addresses of its `Vectors`."""
    answers = [_step_piece(rule, precision, *row) for row in rows if row[0] <= PIECE]
    if len(answers) < len(rows):

        def step(piece: Any) -> Iterator[None]:
            answers.append(_step_piece(rule, precision, *piece))
            yield

        long = [row for row in rows if row[0] > PIECE]
        share_out(step, _pieces(precision, *long) if rule.psi.separable else long)
    return all(answers)
