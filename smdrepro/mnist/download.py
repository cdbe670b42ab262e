"""Fetch the published MNIST files once, and check them each time."""

from collections.abc import Mapping
from pathlib import Path

MIRROR = "https://ossci-datasets.s3.amazonaws.com/mnist/"
PUBLISHED_HASHES = {
    "train-images-idx3-ubyte.gz": "md5:f68b3c2dcbeaaa9fbdd348bbdeb94873",
    "train-labels-idx1-ubyte.gz": "md5:d53e105ee54ea40749a09fcbcd1e9432",
    "t10k-images-idx3-ubyte.gz": "md5:9fb629c4189551a2d022fa330f9573f3",
    "t10k-labels-idx1-ubyte.gz": "md5:ec29112dd5afa0611ce80d1b7f02629c",
}


def download_mnist(
    folder: str | Path | None = None,
    url: str = MIRROR,
    hashes: Mapping[str, str] = PUBLISHED_HASHES,
) -> Path:
    """Return `folder`, by default in the user's cache, once it holds every file of `hashes`."""
    import pooch

    folder = Path(folder or pooch.os_cache("smdrepro") / "mnist")
    source = pooch.create(folder, url, registry=dict(hashes))
    for name in hashes:
        try:
            source.fetch(name)
        except (OSError, ValueError) as error:
            raise OSError(
                f"could not download {name} from {url}: {error}\n"
                "If you have the four IDX files, set mnist_dir to their folder."
            ) from error
    return folder
