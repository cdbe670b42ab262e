import copy
import io

import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose

import smdrepro as smd

torch = pytest.importorskip("torch")
from smdrepro.torch import MirrorDescent  # noqa: E402


def network():
    torch.manual_seed(0)
    layers = torch.nn.Conv2d(2, 3, 2), torch.nn.Tanh(), torch.nn.Flatten(), torch.nn.Linear(12, 1)
    return torch.nn.Sequential(*layers).to(memory_format=torch.channels_last)


def train(model, optimiser, n_steps, scheduler=None):
    inputs = torch.linspace(-1, 1, 90).reshape(5, 2, 3, 3)
    for _ in range(n_steps):
        optimiser.zero_grad()
        optimiser.step(lambda: (model(inputs) - 1).square().mean().backward())
        if scheduler:
            scheduler.step()
    return torch.cat([param.detach().flatten() for param in model.parameters()])


def test_with_groups_and_a_scheduler_it_equals_sgd():
    finals = []
    for kind in (MirrorDescent, torch.optim.SGD):
        model = network()
        groups = [{"params": model[0].parameters(), "lr": 0.3}, {"params": model[3].parameters()}]
        optimiser = kind(groups, 0.05)
        finals.append(train(model, optimiser, 9, torch.optim.lr_scheduler.StepLR(optimiser, 3)))
    torch.testing.assert_close(*finals)


@pytest.mark.parametrize("psi", [smd.QNorm(10), smd.ElasticNet(1), smd.SquaredQNorm(1.5)], ids=repr)
@pytest.mark.parametrize("size", [21, 300_001])
def test_it_keeps_the_dual_state(psi, size):
    w0, *gradients = np.random.default_rng(0).standard_normal((4, size))
    param = torch.nn.Parameter(torch.tensor(w0))
    optimiser = MirrorDescent([param], 0.7, psi)
    for gradient in gradients:
        param.grad = torch.tensor(gradient)
        optimiser.step()
    expected = naive.formulas(psi)[1](w0) - 0.7 * sum(gradients)
    assert_allclose(optimiser.state[param]["dual"], expected, rtol=1e-11, atol=1e-11)
    assert_allclose(param.detach(), naive.formulas(psi)[2](expected), atol=1e-8)


def test_a_checkpoint_resumes_exactly():
    model, psi = network(), smd.ElasticNet(0.1)
    optimiser, file = MirrorDescent(model.parameters(), 0.1, psi), io.BytesIO()
    train(model, optimiser, 5)
    torch.save(optimiser.state_dict(), file)
    file.seek(0)
    saved, twin = torch.load(file), copy.deepcopy(model)
    resumed = MirrorDescent(twin.parameters(), 9.0, psi)
    resumed.load_state_dict(saved)
    assert torch.equal(train(twin, resumed, 5), train(model, optimiser, 5))
    with pytest.raises(ValueError, match="saved with ElasticNet"):
        MirrorDescent(twin.parameters(), 0.1).load_state_dict(saved)


def test_a_weight_changed_from_outside_is_respected_and_the_others_keep_their_duals():
    param = torch.nn.Parameter(torch.zeros(2))
    optimiser = MirrorDescent([param], 1.0, smd.ElasticNet(1))
    param.grad = torch.full((2,), -0.75)
    optimiser.step()
    param.data[0] = 5
    optimiser.step()
    assert param.tolist() == [5.75, 0.5]


def test_small_steps_add_up_in_half_precision():
    param = torch.nn.Parameter(torch.ones(3, dtype=torch.bfloat16))
    optimiser = MirrorDescent([param], 1e-3)
    param.grad = torch.ones_like(param)
    for _ in range(250):
        optimiser.step()
    assert param.tolist() == [0.75] * 3


def test_nan_is_an_error():
    param = torch.nn.Parameter(torch.ones(3))
    param.grad = torch.full((3,), torch.nan)
    with pytest.raises(smd.DivergenceError):
        MirrorDescent([param], 0.1).step()
