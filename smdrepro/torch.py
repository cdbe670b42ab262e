"""Mirror descent as a PyTorch optimiser. Needs the `torch` extra."""

import functools
from collections.abc import Callable
from typing import Any

import torch

from smdrepro import Euclidean, Potential, Unconstrained
from smdrepro.engine.threads import map_pieces
from smdrepro.errors import DivergenceError
from smdrepro.inputs import checks
from smdrepro.kernels.single_maps import watchful_step
from smdrepro.parts.base import parameter
from smdrepro.simd.jit import Kernel

_step = Kernel(watchful_step)
_EVERYWHERE = Unconstrained()
_CACHED_BLOCK = 256
_NATIVE = (torch.float32, torch.float64)


def _working(tensor: torch.Tensor) -> torch.Tensor:
    """The tensor as the kernel takes it: itself, or else a copy."""
    if tensor.dtype in _NATIVE and tensor.is_cpu and tensor.layout is torch.strided:
        return tensor.detach().contiguous()
    if tensor.is_complex():
        raise TypeError("params must be real, not complex")
    dtype = torch.float64 if tensor.dtype == torch.float64 else torch.float32
    return tensor.detach().to_dense().to("cpu", dtype).contiguous()


def _alike(a: torch.Tensor, b: torch.Tensor) -> bool:
    return a.dtype is b.dtype and a.shape == b.shape


@functools.lru_cache(maxsize=64)
def _description(psi: Potential) -> str:
    return f"{type(psi).__name__}{tuple(psi.arguments.values())}"


class MirrorDescent(torch.optim.Optimizer):
    """∇ψ(w) ← ∇ψ(w) − lr · grad. With `Euclidean()` it is `torch.optim.SGD`.

    The state is the dual variable, and a copy of the weights as they were left. A weight that has
    been changed from outside since then gets its dual afresh. `SquaredQNorm` takes the norm of
    each tensor apart. The step runs on the CPU, so tensors on other devices are copied both ways.
    """

    def __init__(self, params: Any, lr: float, potential: Potential = Euclidean()) -> None:
        super().__init__(params, {"lr": lr, "potential": potential})

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        options = self.defaults | param_group
        parameter("lr", float(options["lr"]), at_least=0)
        checks.potential(options["potential"], "potential")
        super().add_param_group(param_group)

    def state_dict(self) -> dict[str, Any]:
        """Potentials appear by name only, so that `torch.load` accepts the result by default."""
        saved = super().state_dict()
        for group in saved["param_groups"]:
            group["potential"] = repr(group["potential"])
        return saved

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        potentials = [group["potential"] for group in self.param_groups]
        for psi, saved in zip(potentials, state_dict["param_groups"], strict=False):
            if repr(psi) != saved["potential"]:
                raise ValueError(f"state_dict was saved with {saved['potential']}, not {psi!r}")
        # The base class would round the duals to the parameters' precision.
        super().load_state_dict(state_dict | {"state": {}})
        groups = zip(potentials, self.param_groups, state_dict["param_groups"], strict=True)
        for psi, group, saved in groups:
            group["potential"] = psi
            for param, key in zip(group["params"], saved["params"], strict=True):
                if state := state_dict["state"].get(key):
                    copies = {name: _working(state[name]).clone() for name in ("dual", "seen")}
                    self.state[param] = state | copies

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Take one step. Raises `DivergenceError` if a weight stops being finite."""
        loss = None if closure is None else torch.enable_grad()(closure)()
        for group in self.param_groups:
            for param in group["params"]:
                if param.grad is not None and param.numel():
                    self._update(param, group["potential"], float(group["lr"]))
        return loss

    def _state_for(self, param: torch.Tensor, w: torch.Tensor, psi: Potential) -> dict[str, Any]:
        state, kind = self.state[param], _description(psi)
        same = state.get("kind") == kind and _alike(state["dual"], w) and _alike(state["seen"], w)
        if not same:
            checks.require_in_domain("params", w.numpy(), psi)
            unseen = torch.full_like(w, torch.nan)
            state.update(dual=torch.zeros_like(w), seen=unseen, kind=kind, step=0)
        return state

    def _update(self, param: Any, psi: Potential, lr: float) -> None:
        w = _working(param)
        state = self._state_for(param, w, psi)
        tensors = (w, state["seen"], state["dual"], _working(param.grad))
        arrays = [tensor.numpy().ravel() for tensor in tensors]
        state["step"] += 1
        if psi.separable:
            ordinary = all(map_pieces(_step, (psi, _EVERYWHERE, lr, _CACHED_BLOCK), *arrays))
        else:
            ordinary = _step(psi, _EVERYWHERE, lr, w.numel(), *arrays)
        if not ordinary:
            raise DivergenceError(state["step"], "lower lr, and check the gradients for NaN")
        if w.data_ptr() == param.data_ptr():
            torch.autograd.graph.increment_version(param)
        else:
            param.detach().copy_(w)
            state["seen"].copy_(param.detach())  # As rounded to the parameter's precision.
