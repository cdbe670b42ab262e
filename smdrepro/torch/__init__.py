"""Mirror descent as a PyTorch optimiser. Needs the `torch` extra."""

from smdrepro.torch.optimiser import MirrorDescent

__all__ = ["MirrorDescent"]

MirrorDescent.__module__ = __name__  # So that a pickle names it by its public name.
