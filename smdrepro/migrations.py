"""Open the pickles of version 0.1.0, which name classes by modules that have since moved."""

import os
import pickle
from collections.abc import Callable
from typing import IO, Any

import numpy as np

import smdrepro as smd
from smdrepro.parts.constraints.unconstrained import Unconstrained


class _OldPart:
    """A part was stored as `cls._make(*fields)`, with its constructor's arguments first."""

    def __init__(self, kind: Any) -> None:
        self.kind = kind

    def _make(self, *fields: Any) -> Any:
        return self.kind(*fields[: 1 if issubclass(self.kind, smd.QNorm) else None])


def _as_tuple(convert: Callable[..., Any]) -> type:
    """Stands for a named tuple, and makes `convert` of its fields."""
    return type("Converted", (), {"__new__": lambda cls, *fields: convert(*fields)})


def _with_state(kind: type, convert: Callable[[Any], dict[str, Any]]) -> type:
    """Stands for a class whose attributes have changed."""

    def set_state(self: Any, state: Any) -> None:
        object.__setattr__(self, "__class__", kind)
        restore = getattr(self, "__setstate__", vars(self).update)
        restore(convert(state))

    return type("Converted", (kind,), {"__setstate__": set_state})


def _bookmark(psi: Any, n_steps: int, n_passes: int, position: int, period: int, keys: Any) -> Any:
    steps, passes, places = np.array([[n_steps], [n_passes], [position]])
    # The other settings were not stored, and their defaults applied on resuming.
    settings = {"potential": psi, "step": 0.01}
    return smd.Bookmark(
        settings, steps, passes, places, period, None if keys is None else keys.ravel(), {}
    )


def _learner(old: dict[str, Any]) -> dict[str, Any]:
    region, w = old["_region"], old["_w"]
    w = np.clip(w, *region.bounds(w.size))
    learner = smd.Learner(smd.Euclidean(), w.reshape(old["_shape"]), old["_step"], old["_schedule"])
    kept = {name: old[name] for name in ("_psi", "_region", "_dual", "n_steps")}
    return learner.__getstate__() | kept | {"_w": w}


class _PowerDecay(smd.PowerDecay):
    def __setstate__(self, state: dict[str, Any]) -> None:
        object.__setattr__(self, "__class__", smd.PowerDecay)
        smd.PowerDecay.__init__(self, **state)


_plain = _as_tuple(lambda *fields: fields)
_MOVED: dict[tuple[str, str], Any] = {
    ("smdrepro.kernels.constraints", "VectorBox"): _OldPart(smd.Box),
    ("smdrepro.kernels.constraints", "Unconstrained"): _OldPart(Unconstrained),
    ("smdrepro.kernels.potentials", "Convexity"): smd.Convexity,
    ("smdrepro.custom.define", "_potential"): lambda name, low, high, modulus, *tapes: (
        smd.CustomPotential(name, low, high, modulus, tapes)
    ),
    ("smdrepro.custom.define", "_loss"): lambda name, *tapes: smd.CustomLoss(name, tapes),
    ("smdrepro.schedules", "PowerDecay"): _PowerDecay,
    ("smdrepro.recording", "History"): smd.History,
    ("smdrepro.results", "Bookmark"): _as_tuple(_bookmark),
    ("smdrepro.conditioning", "Conditioning"): _plain,
    ("smdrepro.sklearn", "_Opening"): _plain,
    ("smdrepro.online", "Learner"): _with_state(smd.Learner, _learner),
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) in _MOVED:
            return _MOVED[module, name]
        if module in ("smdrepro.kernels.powers", "smdrepro.kernels.tapes"):
            return _plain
        if module == "smdrepro.sklearn":
            from smdrepro.sklearn.upgrade import upgraded

            kind = super().find_class(module, name)
            return _with_state(kind, lambda old: upgraded(kind, old))
        if module.startswith("smdrepro.kernels."):
            return _OldPart(getattr(smd, name))
        return super().find_class(module, name)


def load_pickle(file: str | os.PathLike[str] | IO[bytes]) -> Any:
    """`pickle.load` for a file of any version, given by its path or opened for reading bytes.

    As with any pickle, loading runs code, so open only files that you trust.
    """
    if isinstance(file, str | os.PathLike):
        with open(file, "rb") as opened:  # noqa: PTH123
            return load_pickle(opened)
    return _Unpickler(file).load()
