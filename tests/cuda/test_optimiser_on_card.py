"""The optimiser's CUDA kernel against its CPU one. The simulator takes CPU tensors for a card's."""

import contextlib

import pytest
from stand_ins import SIMULATED, skip_without_a_gpu

import smdrepro as smd
from smdrepro.simd import cards

skip_without_a_gpu()
torch = pytest.importorskip("torch")
if not (SIMULATED or torch.cuda.is_available()):
    pytest.skip("needs a CUDA build of PyTorch", allow_module_level=True)
from smdrepro.torch import MirrorDescent  # noqa: E402

CARD = "cpu" if SIMULATED else "cuda"
SHAPES = [(3, 7), (1,), (40,) if SIMULATED else (100_001,)]


@contextlib.contextmanager
def stepping_on_the_card():
    """Gives a list that has an entry for each launch."""
    launch, launches = cards.backend().Launch, []
    start = launch.start
    with pytest.MonkeyPatch.context() as patch, contextlib.ExitStack() as stack:
        patch.setattr(launch, "start", lambda *given: launches.append(1) or start(*given))
        if SIMULATED:
            patch.setattr("smdrepro.torch.step._card_of", lambda param: param.device)
            patch.setattr("smdrepro.torch.on_cuda._queue_of", lambda device: (0, 0))
            patch.setattr("smdrepro.torch.on_cuda._PIECE", 16)
        else:
            stack.enter_context(torch.cuda.stream(torch.cuda.Stream()))
        yield launches


def trained(device, dtype, psi, **options):
    generator = torch.Generator().manual_seed(0)

    def draw(shape):
        return (torch.rand(shape, generator=generator) + 0.5).to(device, dtype)

    params = [torch.nn.Parameter(draw(shape)) for shape in SHAPES]
    optimiser = MirrorDescent(params, 0.01, psi, **options)
    for _ in range(3):
        for param in params:
            param.grad = draw(param.shape)
        optimiser.step()
        params[0].data[1, 1] = 2.0
    duals = [optimiser.state[param]["dual"] for param in params]
    assert {dual.device.type for dual in duals} == {device}
    return [tensor.detach().cpu() for tensor in params + duals]


@pytest.mark.parametrize(
    ("dtype", "psi", "options"),
    [
        (torch.float32, smd.QNorm(1.7), {}),
        (torch.float64, smd.NegativeEntropy(), dict(momentum=0.9, weight_decay=0.1, nesterov=True)),
        (torch.float32, smd.SquaredQNorm(1.5), dict(momentum=0.5, maximize=True)),
        (torch.bfloat16, smd.Euclidean(), {}),
    ],
    ids=str,
)
def test_a_model_steps_in_one_launch_as_on_the_cpu(dtype, psi, options):
    with stepping_on_the_card() as launches:
        found = trained(CARD, dtype, psi, **options)
    assert len(launches) == 3
    torch.testing.assert_close(found, trained("cpu", dtype, psi, **options))


@pytest.mark.parametrize("psi", [smd.Euclidean(), smd.SquaredQNorm(2)], ids=repr)
def test_an_overflow_in_any_thread_is_an_error(psi):
    with stepping_on_the_card():
        param = torch.nn.Parameter(torch.ones(40, dtype=torch.float16, device=CARD))
        param.grad = torch.zeros_like(param)
        param.grad[37] = 1e4
        with pytest.raises(smd.DivergenceError):
            MirrorDescent([param], 10.0, psi).step()
        assert param.unique().tolist() == [1.0]
