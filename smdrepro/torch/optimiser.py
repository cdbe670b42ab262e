"""The optimiser: its options and its checkpoints."""

import functools
from collections.abc import Callable
from typing import Any

import torch

from smdrepro import Euclidean, Potential
from smdrepro.inputs import checks
from smdrepro.parts.base import parameter
from smdrepro.torch.kernel import Rule
from smdrepro.torch.state import current_kind, kind_of
from smdrepro.torch.step import Step

_PLAIN = {"momentum": 0.0, "weight_decay": 0.0, "nesterov": False, "maximize": False}


@functools.lru_cache(64)
def _checked_rule(
    psi: Potential, lr: float, momentum: float, decay: float, nesterov: Any, maximize: Any
) -> tuple[Rule, str]:
    for name, value in dict(lr=lr, momentum=momentum, weight_decay=decay).items():
        parameter(name, value, at_least=0)
    rule = Rule(psi, lr, momentum or None, decay or None, bool(nesterov), bool(maximize))
    return rule, kind_of(psi)


def _rule(options: dict[str, Any]) -> tuple[Rule, str]:
    """A group's options, and the name that its potential has in the state."""
    if options.get("dampening"):
        raise ValueError("MirrorDescent has no dampening: scale lr instead")
    psi = checks.potential(options["potential"], "potential")
    numbers = float(options["lr"]), float(options["momentum"]), float(options["weight_decay"])
    return _checked_rule(psi, *numbers, options["nesterov"], options["maximize"])


class MirrorDescent(torch.optim.Optimizer):
    """∇ψ(w) ← ∇ψ(w) − lr · g, where g is the direction of `torch.optim.SGD` with these options.

    So with `Euclidean()` the two are equal. The state is the dual variable, and a copy of the
    weights as they were left. A weight that has been changed from outside since then gets its
    dual afresh. `SquaredQNorm` takes the norm of each tensor apart.
    """

    def __init__(
        self,
        params: Any,
        lr: float,
        potential: Potential = Euclidean(),
        *,
        momentum: float = 0.0,
        weight_decay: float = 0.0,
        nesterov: bool = False,
        maximize: bool = False,
    ) -> None:
        options = dict(lr=lr, potential=potential, momentum=momentum, weight_decay=weight_decay)
        super().__init__(params, options | dict(nesterov=nesterov, maximize=maximize))

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        _rule(self.defaults | param_group)
        super().add_param_group(param_group)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._complete_stored_state()

    def _complete_stored_state(self) -> None:
        """Bring what version 0.1.0 stored up to date."""
        for options in (self.defaults, *self.param_groups):
            options.update(_PLAIN | options)
        for group in self.param_groups:
            for state in filter(None, map(self.state.get, group["params"])):
                state["kind"] = current_kind(state["kind"], group["potential"])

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
                    self.state[param] = {
                        name: x.clone() if torch.is_tensor(x) else x for name, x in state.items()
                    }
        self._complete_stored_state()

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Take one step. Raises `DivergenceError` if a weight would stop being finite."""
        loss = None if closure is None else torch.enable_grad()(closure)()
        step = Step()
        for group in self.param_groups:
            step.add_group(*_rule(group), group["params"], self.state)
        step.take()
        return loss
