"""Reading, splitting and downloading digits."""

import gzip
import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
from mnist_samples import blobs, idx_bytes, write_idx_folder

from smdrepro.mnist import digits as digits_module
from smdrepro.mnist import load_digits
from smdrepro.mnist.download import download_mnist

IMAGES, LABELS = "train-images-idx3-ubyte", "train-labels-idx1-ubyte"


def test_the_bundled_digits_are_split_by_class_without_overlap():
    digits = load_digits()
    assert np.bincount(digits.train.labels).tolist() == [400] * 10
    assert np.bincount(digits.test.labels).tolist() == [100] * 10
    assert len({image.tobytes() for image in (*digits.train.images, *digits.test.images)}) == 5000
    assert digits.train.images.shape[1:] == (28, 28)


def test_the_seed_picks_a_balanced_subset():
    first, again, other = (load_digits(n_train=305, seed=seed) for seed in (1, 1, 2))
    assert len(first.train.labels) == 305
    assert set(np.bincount(first.train.labels)) == {30, 31}
    assert first.digest() == again.digest() != other.digest()


def test_more_digits_than_are_bundled_are_refused():
    with pytest.raises(ValueError, match=r"n_train is 60,000.*mnist_dir"):
        load_digits(n_train=60_000)


@pytest.mark.parametrize("compress", [False, True])
def test_a_folder_is_read_back_exactly(tmp_path, compress):
    folder = write_idx_folder(tmp_path / "my données", blobs(), compress)
    assert load_digits(folder, download=True, n_train=60_000).digest() == blobs().digest()


def test_only_mnist_itself_is_credited_as_mnist(tmp_path, monkeypatch):
    write_idx_folder(tmp_path, blobs())
    assert load_digits(n_train=10).is_mnist
    assert not load_digits(tmp_path).is_mnist
    monkeypatch.setattr(digits_module, "_DIGEST_OF_MNIST", blobs().digest())
    assert load_digits(tmp_path, n_train=10).is_mnist


def test_names_with_a_dot_and_files_unpacked_under_the_old_name_are_read(tmp_path):
    write_idx_folder(tmp_path, blobs())
    (tmp_path / IMAGES).rename(tmp_path / "train-images.idx3-ubyte")
    (tmp_path / LABELS).rename(tmp_path / f"{LABELS}.gz")
    assert load_digits(tmp_path).digest() == blobs().digest()


@pytest.mark.parametrize(
    ("name", "damage", "fault"),
    [
        (IMAGES, lambda content: content[:-1], "truncated"),
        (IMAGES, lambda content: content[:9], "truncated"),
        (IMAGES, lambda content: b"", "truncated"),
        (IMAGES, lambda content: content + b"\0", "too long"),
        (IMAGES, lambda content: gzip.compress(content)[:-20], "truncated or corrupt"),
        (IMAGES, lambda content: b"<html>Not found</html>", "not an IDX file"),
        (IMAGES, lambda content: idx_bytes(blobs().train.labels), "not an IDX file"),
        (IMAGES, lambda content: idx_bytes(np.zeros((0, 5, 4), "u1")), "empty"),
        (IMAGES, lambda content: idx_bytes(np.zeros((60, 4, 5), "u1")), r"shape \(4, 5\)"),
        (LABELS, lambda content: idx_bytes(np.zeros(59, "u1")), "59 labels"),
    ],
)
def test_a_damaged_file_is_named(tmp_path, name, damage, fault):
    path = write_idx_folder(tmp_path, blobs()) / name
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ValueError, match=f"{name}.*{fault}"):
        load_digits(tmp_path)


def test_a_missing_file_or_folder_is_named(tmp_path):
    (write_idx_folder(tmp_path, blobs()) / LABELS).unlink()
    with pytest.raises(FileNotFoundError, match=LABELS):
        load_digits(tmp_path)
    with pytest.raises(FileNotFoundError, match="nowhere"):
        load_digits(tmp_path / "nowhere")


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """A loopback server of IDX files, from which `load_digits` downloads."""
    served, requests = write_idx_folder(tmp_path / "served", blobs(), compress=True), []
    hashes = {p.name: f"md5:{hashlib.md5(p.read_bytes()).hexdigest()}" for p in served.iterdir()}

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requests.append(self.path)

    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=served)) as server:
        url = f"http://127.0.0.1:{server.server_port}/"
        download = partial(download_mnist, tmp_path / "cache", url, hashes)
        monkeypatch.setattr(digits_module, "download_mnist", download)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield served, requests
        server.shutdown()


def test_each_file_is_downloaded_once_unless_its_copy_is_damaged(mirror, tmp_path):
    _, requests = mirror
    assert load_digits(download=True).digest() == blobs().digest()
    assert load_digits(download=True).digest() == blobs().digest()
    assert len(requests) == 4
    (tmp_path / "cache" / f"{IMAGES}.gz").write_bytes(b"damaged")
    assert load_digits(download=True).digest() == blobs().digest()
    assert requests[4:] == [f"/{IMAGES}.gz"]


def test_a_download_with_the_wrong_hash_is_named_and_not_kept(mirror, tmp_path):
    served, _ = mirror
    (served / f"{IMAGES}.gz").write_bytes(gzip.compress(idx_bytes(blobs(seed=1).train.images)))
    with pytest.raises(OSError, match=f"{IMAGES}.*hash"):
        load_digits(download=True)
    assert not (tmp_path / "cache" / f"{IMAGES}.gz").exists()


def test_a_failed_download_is_named_with_a_remedy(mirror):
    served, _ = mirror
    (served / f"{LABELS}.gz").unlink()
    with pytest.raises(OSError, match=f"(?s){LABELS}.*404.*mnist_dir"):
        load_digits(download=True)
