"""The package's own errors and warnings."""


class DivergenceError(ArithmeticError):
    """The iterates blew up, or left the potential's domain. `step` is the update at which."""

    def __init__(self, step: int, remedy: str = "try a smaller step size") -> None:
        super().__init__(step, remedy)
        self.step, self.remedy = step, remedy

    def __str__(self) -> str:
        return f"the run diverged at step {self.step}: {self.remedy}"


class DivergenceWarning(RuntimeWarning):
    """Some runs of a batch diverged."""


class OutOfRangeError(ValueError, OverflowError):
    """A dual variable is outside the mirror map's range, so its weight would be beyond infinity."""


class DeviceError(RuntimeError):
    """The GPU that was asked for cannot be used."""


class NoBoundError(ValueError):
    """The regret bound does not apply, as when ψ is not strongly convex on the set."""
