"""Write the files that `test_old_checkpoints.py` opens. Run it with version 0.1.0 installed."""

import pickle
from pathlib import Path

import torch

import smdrepro as smd
from smdrepro.torch import MirrorDescent


def fresh_optimiser():
    own = smd.custom_potential(lambda w: w * w, lambda w: 2 * w, lambda z: z / 2, name="Own")
    potentials = [smd.Euclidean(), smd.QNorm(3), smd.QNorm(1.7), smd.SquaredQNorm(1.5), own]
    potentials += [smd.NegativeEntropy(), smd.Hypentropy(0.3), smd.ElasticNet(1)]
    # In half precision the duals hold much that the weights do not.
    weights = torch.tensor([0.5, 1.0, 2.0], dtype=torch.bfloat16)
    groups = [{"params": torch.nn.Parameter(weights.clone()), "potential": x} for x in potentials]
    return MirrorDescent(groups, 0.013)


def parameters(optimiser):
    return [group["params"][0] for group in optimiser.param_groups]


def train(optimiser, n_steps):
    for param in parameters(optimiser):
        param.grad = torch.tensor([1.0, -0.5, 0.25], dtype=param.dtype)
    for _ in range(n_steps):
        optimiser.step()
    return optimiser


if __name__ == "__main__":
    trained, folder = train(fresh_optimiser(), 3), Path(__file__).parent
    checkpoint = {"optimiser": trained.state_dict(), "weights": parameters(trained)}
    torch.save(checkpoint, folder / "checkpoint-0.1.0.pt")
    (folder / "optimiser-0.1.0.pickle").write_bytes(pickle.dumps(trained))
