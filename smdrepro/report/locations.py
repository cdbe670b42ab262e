"""Where the notebooks are, and where their outputs go."""

from pathlib import Path

EXECUTED = "executed"


def notebook_folder() -> Path:
    """Inside the package when it came from a wheel, and beside it in a checkout."""
    package = Path(__file__).parents[1]
    packaged = package / "notebooks"
    return packaged if packaged.is_dir() else package.parent / "notebooks"


def output_folder(out: str, profile: str) -> Path:
    """`out` if given. Otherwise figures/ in the checkout that we are in, or else right here."""
    if out:
        return Path(out).expanduser().absolute()
    here = Path.cwd()
    root = next(filter(_is_checkout, [here, *here.parents]), here)
    return root / "figures" if profile == "default" else root / "figures" / profile


def _is_checkout(folder: Path) -> bool:
    return (folder / "smdrepro" / "__init__.py").is_file() and (folder / "notebooks").is_dir()
