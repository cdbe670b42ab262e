"""What version 0.1.0 stored goes on as if it had never stopped."""

import pickle
from pathlib import Path

import pytest

from smdrepro.migrations import load_pickle

torch = pytest.importorskip("torch")
from make_checkpoints import fresh_optimiser, parameters, train  # noqa: E402

FOLDER = Path(__file__).parent


def from_state_dict():
    checkpoint, optimiser = torch.load(FOLDER / "checkpoint-0.1.0.pt"), fresh_optimiser()
    for param, saved in zip(parameters(optimiser), checkpoint["weights"], strict=True):
        param.data.copy_(saved)
    optimiser.load_state_dict(checkpoint["optimiser"])
    return optimiser


def from_pickle():
    return load_pickle(FOLDER / "optimiser-0.1.0.pickle")


def pickled_again():
    return pickle.loads(pickle.dumps(from_pickle()))


@pytest.mark.parametrize("load", [from_state_dict, from_pickle, pickled_again])
def test_the_duals_are_kept(load):
    resumed, unbroken = train(load(), 2), train(fresh_optimiser(), 5)
    for old, new in zip(parameters(resumed), parameters(unbroken), strict=True):
        assert resumed.state[old]["step"] == 5
        torch.testing.assert_close(resumed.state[old]["dual"], unbroken.state[new]["dual"])
        assert torch.equal(old, new)
