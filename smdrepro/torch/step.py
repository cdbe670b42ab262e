"""One step for a whole model. Everything is checked before any weight moves."""

import functools
from typing import Any, NamedTuple

import numpy as np
import torch

from smdrepro.errors import DivergenceError
from smdrepro.simd.cards import is_installed
from smdrepro.torch.kernel import Precision, Rule
from smdrepro.torch.on_cpu import step_on_cpu
from smdrepro.torch.on_cuda import step_on_cuda
from smdrepro.torch.state import fit_state

_NATIVE = {torch.float32: np.dtype(np.float32), torch.float64: np.dtype(np.float64)}
_HOST = torch.device("cpu")
_has_numba_cuda = functools.cache(is_installed)


def _card_of(param: torch.Tensor) -> torch.device | None:
    """The GPU on which the parameter takes its step, if it is not the CPU that does."""
    return param.device if param.is_cuda and torch.version.cuda and _has_numba_cuda() else None


@functools.cache
def _precision(dtype: torch.dtype, dual_dtype: torch.dtype) -> Precision:
    weights = _NATIVE.get(dtype, _NATIVE[torch.float32])
    return Precision(weights, _NATIVE[dual_dtype], torch.finfo(dtype).max)


class _Batch(NamedTuple):
    """Tensors that one kernel steps."""

    is_in_place: bool
    card: torch.device | None
    rule: Rule
    precision: Precision
    rows: list[tuple[int, ...]]  # A tensor's size, and the addresses of its `Vectors`.

    def step(self) -> bool:
        if self.card is None:
            return step_on_cpu(self.rule, self.precision, self.rows)
        return step_on_cuda(self.card, self.rule, self.precision, self.rows)


def _copy(pairs: Any) -> None:
    """Each (target, source), in a few launches for all."""
    alike: dict[Any, list[Any]] = {}
    for target, source in pairs:
        kinds = target.dtype, target.device, source.dtype, source.device
        alike.setdefault(kinds, []).append((target, source))
    for group in alike.values():
        targets, sources = zip(*group, strict=True)
        torch._foreach_copy_(targets, sources)


class Step:
    def __init__(self) -> None:
        self.batches: list[_Batch] = []
        self.loads: list[tuple[torch.Tensor, torch.Tensor]] = []  # (working copy, original)
        # The kernels get bare addresses, so this also keeps the tensors alive.
        self.members: list[tuple[torch.Tensor, torch.Tensor, torch.Tensor, dict[str, Any]]] = []

    def _working(self, tensor: torch.Tensor, device: torch.device, dtype: Any) -> torch.Tensor:
        """The tensor as a kernel takes it: itself, or else room for a copy."""
        if tensor.layout is not torch.strided:
            tensor = tensor.detach().to_dense()
        if tensor.dtype is dtype and tensor.device == device and tensor.is_contiguous():
            return tensor
        if tensor.is_complex():
            raise TypeError("params must be real, not complex")
        self.loads.append((torch.empty(tensor.shape, dtype=dtype, device=device), tensor.detach()))
        return self.loads[-1][0]

    def add_group(self, rule: Rule, kind: str, params: list[torch.Tensor], states: Any) -> None:
        alike: dict[Any, list[tuple[int, ...]]] = {}
        for param in params:
            if (grad := param.grad) is None or not (size := param.numel()):
                continue
            if grad.shape != param.shape:
                raise ValueError(
                    f"a parameter of shape {tuple(param.shape)} has a gradient of shape"
                    f" {tuple(grad.shape)}: call zero_grad() after resizing it"
                )
            card, state = _card_of(param), states[param]
            device = card or _HOST
            dtype = param.dtype if param.dtype in _NATIVE else torch.float32
            w, grad = self._working(param, device, dtype), self._working(grad, device, dtype)
            fit_state(state, param, w, rule, kind)
            dual = state["dual"]
            velocity = dual if rule.momentum is None else state["momentum_buffer"]
            row = size, *map(torch.Tensor.data_ptr, (w, state["seen"], grad, dual, velocity))
            if 0 in row:
                raise TypeError("params must be plain tensors, with memory of their own")
            alike.setdefault((w is param, card, param.dtype, dual.dtype), []).append(row)
            self.members.append((param, w, grad, state))
        for (is_in_place, card, *dtypes), rows in alike.items():
            batch = _Batch(is_in_place, card, rule, _precision(*dtypes), rows)
            # Copies go first: if one overflows, no weight has moved yet.
            self.batches.insert(len(self.batches) * is_in_place, batch)

    def take(self) -> None:
        if self.loads:
            _copy(self.loads)
        copied = []
        for param, w, _, state in self.members:
            state["step"] += 1
            if w is param:
                torch.autograd.graph.increment_version(param)
            else:
                copied.append((param.detach(), w, state["seen"]))
        for batch in self.batches:
            if not batch.step():
                count = max(state["step"] for *_, state in self.members)
                raise DivergenceError(count, "lower lr, and check the gradients for NaN")
        if copied:
            _copy([(param, w) for param, w, _ in copied])
            _copy([(seen, param) for param, _, seen in copied])  # As the parameter rounded them.
