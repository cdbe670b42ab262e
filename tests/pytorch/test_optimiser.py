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


def stepped(values, gradient, lr, psi=smd.Euclidean(), dtype=torch.float32, **options):
    param = torch.nn.Parameter(torch.tensor(values, dtype=dtype))
    param.grad = torch.tensor(gradient, dtype=dtype)
    optimiser = MirrorDescent([param], lr, psi, **options)
    optimiser.step()
    return param, optimiser


@pytest.mark.parametrize("psi", [smd.QNorm(10), smd.SquaredQNorm(10)], ids=repr)
@pytest.mark.parametrize("values", [[1e-6], [1e-6, 3e-5, 0.5, 0.0], [1e5, -1e-6]], ids=str)
def test_a_weight_whose_dual_is_beyond_float32_stays_without_a_gradient(psi, values):
    param, optimiser = stepped(values, [0.0] * len(values), 0.1, psi)
    optimiser.step()
    assert_allclose(param.detach(), values, rtol=1e-6)


@pytest.mark.parametrize("other", [1e-6, 1.0])
def test_steps_too_small_for_float32_move_a_small_weight(other):
    param, optimiser = stepped([1e-6, other], [0.0, 0.0], 0.1, smd.QNorm(10))
    optimiser.param_groups[0]["lr"], param.grad[0] = 1e-54, -1.0
    optimiser.step()
    assert_allclose(param.detach(), [2 ** (1 / 9) * 1e-6, other], rtol=1e-6)


def test_a_resized_parameter_needs_a_new_gradient():
    param, optimiser = stepped([1.0, 2.0], [1.0, 1.0], 0.5, momentum=0.9)
    param.data = torch.ones(5000)
    with pytest.raises(ValueError, match="zero_grad"):
        optimiser.step()
    param.grad = torch.ones(5000)
    optimiser.step()
    assert param.unique().tolist() == [0.5]


class Elsewhere(torch.Tensor):
    """Stands for a tensor on another device: it has no address here until it is moved back."""

    device = torch.device("meta")

    def data_ptr(self):
        raise TypeError("this tensor is on another device")

    def to(self, *target):
        return self.as_subclass(torch.Tensor).to(*target).clone()


@pytest.mark.parametrize(
    "move",
    [lambda x: x.as_subclass(Elsewhere), torch.Tensor.double, lambda x: x.repeat(2, 1).T[:, 0]],
)
def test_the_state_may_be_moved(move):
    param, optimiser = stepped([0.0, 0.0], [-0.75, 0.5], 1.0, smd.ElasticNet(1), momentum=0.5)
    state = optimiser.state[param]
    state.update({name: move(x) for name, x in state.items() if torch.is_tensor(x)})
    optimiser.step()
    assert param.tolist() == [0.875, -0.25]
    assert type(state["dual"]) is torch.Tensor


@pytest.mark.parametrize(
    "options",
    [
        dict(momentum=0.9),
        dict(weight_decay=0.1),
        dict(maximize=True),
        dict(momentum=0.5, nesterov=True, weight_decay=0.1, maximize=True),
    ],
    ids=str,
)
@pytest.mark.parametrize("cycles", [False, True])
def test_with_the_options_of_sgd_it_equals_sgd(options, cycles):
    finals = []
    for kind in (MirrorDescent, torch.optim.SGD):
        model = network()
        optimiser = kind([{"params": model.parameters(), **options}], 0.01)
        cycle = cycles and torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.02, total_steps=10)
        finals.append(train(model, optimiser, 9, cycle))
    torch.testing.assert_close(*finals)


def test_dampening_is_refused():
    with pytest.raises(ValueError, match="dampening"):
        MirrorDescent([{"params": network().parameters(), "dampening": 0.1}], 0.1)


@pytest.mark.parametrize("psi", [smd.Euclidean(), smd.SquaredQNorm(2)], ids=repr)
def test_overflow_in_half_precision_leaves_every_weight_as_it_was(psi):
    full, half = (
        torch.nn.Parameter(torch.tensor([60000.0, 1.0], dtype=dtype))
        for dtype in (torch.float32, torch.float16)
    )
    full.grad, half.grad = -torch.ones_like(full), -torch.ones_like(half)
    optimiser = MirrorDescent([full, half], 1e4, psi)
    with pytest.raises(smd.DivergenceError):
        optimiser.step()
    assert full.tolist() == half.tolist() == [60000.0, 1.0]
    optimiser.param_groups[0]["lr"] = 32.0
    optimiser.step()
    assert_allclose(half.detach(), [60032.0, 33.0])


@pytest.mark.parametrize("psi", [smd.NegativeEntropy(), smd.SquaredQNorm(1.5)], ids=repr)
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_training_can_go_on_after_a_bad_gradient(psi, bad):
    param, optimiser = stepped([1.0, 2.0], [0.0, 0.0], 0.1, psi, momentum=0.5)
    param.grad[0] = bad
    with pytest.raises(smd.DivergenceError):
        optimiser.step()
    param.grad[0] = 0.0
    optimiser.step()
    assert_allclose(param.detach(), [1.0, 2.0], rtol=1e-6)
