"""Change an output folder all at once or not at all.

Under a lock, the new files are written to a staging folder, where a full disk does no harm.
Renaming that folder commits them. Only renames remain, and if the process dies among them, the
next writer finishes them first. So it does if another program held one of the files open.
"""

import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from smdrepro.report.gallery import TITLE, render_gallery
from smdrepro.report.locations import EXECUTED
from smdrepro.report.parameters import InputError
from smdrepro.report.results import GALLERY, RESULTS, Results, read_results


def prepare(folder: Path) -> Results:
    """Make the folder, and find out now, not after the experiment, if it cannot take results."""
    try:
        with _exclusive(folder):
            earlier = read_results(folder)
            gallery = folder / GALLERY
            if gallery.exists() and TITLE.encode() not in gallery.read_bytes():
                raise InputError(f"the gallery would overwrite {gallery}; choose another folder")
    except OSError as error:
        raise InputError(f"cannot write to the output folder {folder}: {error}") from error
    return earlier


def publish_results(folder: Path, new: Results, files: Mapping[str, bytes]) -> None:
    """Replace the files and entries of the notebooks in `new`, and write the gallery again."""
    with _exclusive(folder):
        earlier = read_results(folder)
        merged = earlier.updated(new)
        index = {
            RESULTS: (merged.model_dump_json(indent=1) + "\n").encode(),
            GALLERY: render_gallery(merged).encode(),
        }
        _commit(folder, {**files, **index})
        for name in earlier.files() - merged.files():
            with suppress(FileNotFoundError, PermissionError):  # Nothing refers to it any more.
                (folder / name).unlink()


def publish_files(folder: Path, files: Mapping[str, bytes]) -> None:
    with _exclusive(folder):
        _commit(folder, files)


@contextmanager
def _exclusive(folder: Path) -> Iterator[None]:
    (folder / EXECUTED).mkdir(parents=True, exist_ok=True)
    with FileLock(folder / EXECUTED / ".lock"):
        _move_committed(folder)
        yield


def _commit(folder: Path, files: Mapping[str, bytes]) -> None:
    staged = folder / EXECUTED / ".staged"
    shutil.rmtree(staged, ignore_errors=True)
    staged.mkdir()
    try:
        for name, content in files.items():
            (staged / name).parent.mkdir(exist_ok=True)
            with (staged / name).open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        staged.rename(folder / EXECUTED / ".committed")
    finally:
        shutil.rmtree(staged, ignore_errors=True)
    _move_committed(folder)


def _move_committed(folder: Path) -> None:
    committed = folder / EXECUTED / ".committed"
    if not committed.exists():
        return
    names = [path.relative_to(committed) for path in committed.rglob("*") if path.is_file()]
    for name in names:
        (folder / name).parent.mkdir(exist_ok=True)
        _refuse_if_held(folder / name)
    # The two indexes go last, so that they never name a file that is not there yet.
    for name in sorted(names, key=lambda name: str(name) in (RESULTS, GALLERY)):
        (committed / name).replace(folder / name)
    shutil.rmtree(committed)


def _refuse_if_held(path: Path) -> None:
    """Windows renames no file that a spreadsheet has open, not even to its own name."""
    try:
        if path.exists():
            path.replace(path)
    except PermissionError as error:
        raise PermissionError(
            f"cannot replace {path}, which another program may have open. Close it: the new files"
            " are kept, and the next run into this folder puts them in place"
        ) from error
