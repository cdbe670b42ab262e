"""What the optimiser keeps for each parameter."""

import functools
import re
from typing import Any

import numpy as np
import torch

from smdrepro import CustomPotential, Potential
from smdrepro.inputs import checks
from smdrepro.torch.kernel import Rule

# Between these, float32 holds a dual and the steps that matter to it.
_SMALL, _LARGE = 1e-20, 1e30


@functools.lru_cache(maxsize=64)
def kind_of(psi: Potential) -> str:
    """Tells which potential a dual belongs to."""
    return f"{type(psi).__name__}{tuple(psi.arguments.values())}"


def current_kind(stored: str, psi: Potential) -> str:
    """Version 0.1.0 listed a q-norm's exponents too, and named a custom potential by a hash."""
    if isinstance(psi, CustomPotential) and re.match(r"Custom[0-9a-f]{16}\(", stored):
        return kind_of(psi)
    return re.sub(r", Exponent\(.*", ",)", stored)


@np.errstate(all="ignore")
def _dual_dtype(w: torch.Tensor, psi: Potential) -> torch.dtype:
    """float32 if it can hold the duals. This also checks that the weights are in the domain."""
    ends = np.array([float(w.min()), float(w.max())])
    checks.require_in_domain("params", ends, psi)
    inside = ends[(ends != 0) & (ends > psi.lowest) & (ends < psi.highest)]
    if w.dtype == torch.float64 or psi.is_euclidean or not inside.size:
        fits = w.dtype != torch.float64
    elif psi.separable:  # The kernel sees to the few small weights among larger ones.
        size = np.abs(psi.mirror(inside)).max()
        fits = _SMALL < size < _LARGE or set(inside) == {psi.minimiser}
    else:
        peak, least = np.abs(inside).max(), float(w[w != 0].abs().min())
        fits = peak * psi.mirror(np.array([least / peak]))[0] > np.finfo(np.float32).smallest_normal
    return torch.float32 if fits else torch.float64


def _as(tensor: torch.Tensor, w: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    if tensor.dtype is dtype and tensor.device == w.device and tensor.is_contiguous():
        return tensor
    return tensor.to(w.device, dtype).contiguous()


def fit_state(
    state: dict[str, Any], param: torch.Tensor, w: torch.Tensor, rule: Rule, kind: str
) -> None:
    """Make the state lie where `w` does: the parameter, or the room for its working copy."""
    shape = w.shape
    if not (state.get("kind") == kind and state["dual"].shape == state["seen"].shape == shape):
        dual = torch.zeros_like(w, dtype=_dual_dtype(param.detach(), rule.psi))
        state.update(dual=dual, seen=torch.full_like(w, torch.nan), kind=kind, step=0)
    dtype = state["dual"].dtype
    if dtype is not torch.float64 and (
        dtype is not torch.float32 or w.dtype is torch.float64 or 0 < rule.lr < _SMALL
    ):
        lost = state["dual"].abs() < torch.finfo(dtype).smallest_normal
        state["seen"], dtype = state["seen"].masked_fill(lost, torch.nan), torch.float64
    state["dual"], state["seen"] = _as(state["dual"], w, dtype), _as(state["seen"], w, w.dtype)
    if rule.momentum is not None:
        velocity = state.get("momentum_buffer")
        if velocity is None or velocity.shape != shape:
            velocity = torch.zeros_like(state["dual"])
        state["momentum_buffer"] = _as(velocity, w, dtype)
