"""Choosing a card, and the errors of real machines, with a pretended driver."""

import contextlib
import os
from types import SimpleNamespace

import pytest

import smdrepro as smd
from smdrepro.simd import cards


class Card(contextlib.nullcontext):
    compute_capability = (9, 0)


@pytest.fixture
def driver(monkeypatch):
    cuda = SimpleNamespace(
        gpus=[Card(), Card()], runtime=SimpleNamespace(get_version=lambda: (13, 0))
    )
    module, process = SimpleNamespace(cuda=cuda, SIMULATED=False), os.getpid()
    monkeypatch.setattr(cards, "_start", lambda: (module, process))
    monkeypatch.setattr(cards, "_require_usable", cards._require_usable.__wrapped__)
    return cuda


def run(device, **options):
    smd.run_batch([[1.0]], [1.0], device=device, **options)


@pytest.mark.parametrize(("capability", "remedy"), [((7, 0), r"\[cu12\]"), ((3, 7), "'cpu'")])
def test_a_card_that_is_too_old(driver, capability, remedy):
    driver.gpus[1].compute_capability = capability
    with pytest.raises(smd.DeviceError, match=f"'cuda:1'.*too old.*{remedy}"):
        run("cuda:1")


def test_cuda_12_still_takes_an_old_card(driver):
    driver.gpus[1].compute_capability, driver.runtime.get_version = (7, 0), lambda: (12, 9)
    with cards.using(1) as backend:
        assert backend.cuda is driver


def test_a_fork_after_cuda_has_started(driver, monkeypatch):
    monkeypatch.setattr(os, "getpid", lambda: -1)
    with pytest.raises(smd.DeviceError, match="spawn"):
        run("cuda:0")


@pytest.mark.parametrize(
    ("message", "remedy"),
    [
        ("[2] Call to cuMemAlloc results in CUDA_ERROR_OUT_OF_MEMORY", "nvidia-smi"),
        ("[702] Call to cuCtxSynchronize results in CUDA_ERROR_LAUNCH_TIMEOUT", "watchdog"),
        ("CUDA initialized before forking", "spawn"),
    ],
)
def test_the_drivers_errors_get_remedies(driver, message, remedy):
    def fail():
        raise RuntimeError(message)

    driver.current_context = fail
    module = cards.backend()
    module.LARGEST_SIZE, module.Groups = 10, SimpleNamespace(for_size=lambda *_: None)
    with pytest.raises(smd.DeviceError, match=remedy):
        run("cuda:1")


@pytest.mark.parametrize("device", ["gpu", "cuda:", "cuda:-1", "cuda:0 ", 0, None])
def test_other_names_are_refused(device):
    with pytest.raises(ValueError, match="device must be"):
        run(device)


def test_only_a_gpus_results_can_stay_on_it():
    with pytest.raises(ValueError, match="keep_on_device"):
        run("cpu", keep_on_device=True)


def test_workers_share_the_cards_evenly_and_take_over_those_that_are_left(tmp_path):
    claims = [cards.claim(["A", "B", "C"], tmp_path / "new") for _ in range(5)]
    assert [number for number, _ in claims] == [0, 1, 2, 0, 1]
    claims[1][1].release()
    assert cards.claim(["C", "A", "B"], tmp_path / "new")[0] == 2
