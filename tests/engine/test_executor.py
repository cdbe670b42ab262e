"""Batches and the MNIST table on executors: threads, processes and a local Dask cluster."""

import multiprocessing
import operator
import os
import pickle
import threading
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import asdict
from functools import partial

import numpy as np
import psutil
import pytest
from scipy import sparse

import smdrepro as smd
from smdrepro.engine import on_executor, remote
from smdrepro.mnist import Recipe, load_digits, train_table
from smdrepro.mnist import table as table_module

RNG = np.random.default_rng(0)
X, Y = RNG.standard_normal((30, 5)), RNG.standard_normal(30)
BATCHES = {
    "runs side by side": dict(X=X, y=Y, n_runs=101, order="shuffle", rng=1),
    "narrow teams": dict(X=X, y=Y, n_runs=27, order="iid", rng=1),
    "wide teams in step": dict(
        X=X, y=Y, step=np.linspace(0.01, 0.02, 300), potential=smd.QNorm(1.7)
    ),
    "each its own data, with records": dict(
        X=RNG.standard_normal((7, 30, 5)),
        y=RNG.standard_normal((7, 30)),
        w0=RNG.standard_normal((7, 5)),
        step=np.linspace(0.01, 0.02, 7),
        order=RNG.integers(30, size=(7, 11)),
        potential=smd.QNorm(1.5),
        schedule=np.linspace(1, 0.5, 50),
        record=["iterates", "average", "divergence"],
        record_every=10,
        reference=RNG.standard_normal((7, 5)),
    ),
    "a summary of swept streams": dict(
        X=[smd.GaussianStream(np.ones(5), noise=noise) for noise in np.linspace(0, 1, 70)],
        momentum=0.5,
        batch_size=3,
        record="loss",
        summarise=True,
        rng=2,
    ),
    "sparse, and one diverges": dict(X=sparse.csr_array(X), y=Y, step=[0.01, 1e30, 0.02]),
}


class Wire(Executor):
    """Workers that share nothing, with a count of the bytes sent to them."""

    def __init__(self):
        self.sizes = []

    def submit(self, function, /, *arguments):
        message = pickle.dumps((function, arguments))
        self.sizes.append(len(message))
        function, arguments = pickle.loads(message)
        future = Future()
        future.set_result(pickle.loads(pickle.dumps(function(*arguments))))
        return future


@pytest.fixture(autouse=True)
def split_small_batches(monkeypatch):
    monkeypatch.setattr(on_executor, "_LEAST_WORK_PER_TASK", 1)


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            scheduler_port=0,
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def numbers_of(batch):
    return vars(batch) | {
        name: (x := getattr(batch, name)) and vars(x)
        for name in ("history", "history_std", "bookmark")
    }


def assert_same_batch(executor, arguments):
    here, there = (smd.run_batch(**arguments, n_steps=50, executor=e) for e in (None, executor))
    np.testing.assert_equal(numbers_of(there), numbers_of(here))


def small_table(**arguments):
    recipe = Recipe(n_hidden=64, max_epochs=20, target_loss=0)
    return train_table(load_digits(n_train=200), recipe, n_starts=3, **arguments)


@pytest.fixture(scope="module")
def local_table():
    return small_table()


def assert_same_table(table, expected):
    np.testing.assert_equal(asdict(table), asdict(expected))


@pytest.mark.filterwarnings("ignore::smdrepro.DivergenceWarning")
@pytest.mark.parametrize("name", BATCHES)
def test_a_batch_is_the_same_on_any_executor(name, client):
    with ThreadPoolExecutor(2) as threads:
        for executor in (Wire(), threads, client.get_executor()):
            assert_same_batch(executor, BATCHES[name])


def test_a_batch_is_the_same_on_a_process_pool():
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        assert_same_batch(pool, BATCHES["runs side by side"])


def test_a_task_carries_only_its_own_runs_data():
    own, wire = RNG.standard_normal((20, 10, 4000)), Wire()
    smd.run_batch(own, np.ones(10), step=1e-4, executor=wire)
    assert len(wire.sizes) == 20
    assert sum(wire.sizes) < 1.2 * own.nbytes


def test_no_data_goes_to_an_excluded_worker(client):
    chosen, other = client.scheduler_info()["workers"]
    calls = [partial(operator.add, number) for number in range(4)]
    before = set(client.has_what()[other])
    for _ in range(6):
        for _ in remote.spread(client.get_executor(workers=[chosen]), calls, 10):
            assert set(client.has_what()[other]) <= before


def test_a_lost_scheduler_is_named():
    distributed = pytest.importorskip("distributed")
    options = dict(n_workers=0, host="127.0.0.1", scheduler_port=0, dashboard_address=None)
    with (
        distributed.LocalCluster(
            **options, scheduler_kwargs={"dashboard_address": "127.0.0.1:0"}
        ) as cluster,
        distributed.Client(cluster.scheduler_address, set_as_default=False, timeout=2) as client,
    ):
        threading.Timer(0.5, cluster.close).start()
        with pytest.raises(ConnectionError, match="scheduler was lost"):
            list(remote.spread(client.get_executor(), [abs], 1))


def test_an_error_reaches_the_caller_and_cancels_the_rest(client):
    started, release = [], threading.Event()
    calls = [partial(operator.truediv, 1), *[lambda _: started.append(release.wait())] * 9]
    with ThreadPoolExecutor(1) as pool:
        with pytest.raises(ZeroDivisionError):
            list(remote.spread(pool, calls, 0))
        release.set()
    assert len(started) <= 1
    with pytest.raises(ZeroDivisionError):
        list(remote.spread(client.get_executor(), calls[:1], 0))


def test_a_client_in_place_of_its_executor_is_explained(client):
    with pytest.raises(TypeError, match=r"executor must be.*client\.get_executor\(\)"):
        smd.run_batch(X, Y, executor=client)


def test_the_table_is_the_same_on_a_plain_executor(local_table):
    assert_same_table(small_table(executor=Wire()), local_table)


def test_a_worker_with_other_code_is_refused(client, monkeypatch):
    monkeypatch.setattr(table_module, "code_digest", lambda: "another version")
    with pytest.raises(RuntimeError, match="another version of smdrepro"):
        small_table(executor=client.get_executor())


def test_dask_gets_the_shared_data_once(client):
    class Counted:
        def __reduce__(self):
            sent.append(1)
            return int, (10,)

    counts = []
    for n_calls in (1, 30):
        sent, calls = [], [partial(operator.add, number) for number in range(n_calls)]
        results = dict(remote.spread(client.get_executor(), calls, Counted()))
        assert results == {i: 10 + i for i in range(n_calls)}
        counts.append(len(sent))
    assert counts[0] == counts[1]


@pytest.fixture
def kill_a_worker(client, tmp_path):
    """Kill the worker that is first to start its second task, and check that one did die."""
    from distributed import WorkerPlugin

    marker = tmp_path / "killed"

    class Killer(WorkerPlugin):
        name, n_started = "killer", 0

        def transition(self, key, start, finish, **_):
            self.n_started += finish == "executing" and str(key).startswith(("call", "_call"))
            if self.n_started == 2 and not marker.exists():
                marker.write_text(str(os.getpid()))
                psutil.Process().kill()

    client.wait_for_workers(2)
    before = set(client.run(os.getpid).values())
    client.register_plugin(Killer())
    yield
    client.wait_for_workers(2)
    client.unregister_worker_plugin("killer")
    assert int(marker.read_text()) in before - set(client.run(os.getpid).values())


def test_the_table_is_the_same_when_a_worker_is_killed(
    client, local_table, kill_a_worker, tmp_path
):
    assert_same_table(small_table(executor=client.get_executor(), store=tmp_path), local_table)
    assert len(list(tmp_path.glob("*.npz"))) == 12


def test_a_batch_is_the_same_when_a_worker_is_killed(client, kill_a_worker):
    assert_same_batch(client.get_executor(), BATCHES["runs side by side"] | {"n_runs": 1000})
