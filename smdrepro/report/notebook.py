"""The one object through which a notebook reports."""

import platform
import sys
from collections.abc import Iterable, Sequence
from concurrent.futures import Executor
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

import numpy as np
from IPython import get_ipython
from IPython.display import Image, display

from smdrepro import __version__
from smdrepro.report import markdown
from smdrepro.report.claims import Check, Claim, Hypothesis, Name
from smdrepro.report.cluster import connect
from smdrepro.report.locations import EXECUTED, output_folder
from smdrepro.report.origin import declared_parameters, file_stem
from smdrepro.report.parameters import checked, portable, resolve
from smdrepro.report.publish import prepare, publish_results
from smdrepro.report.results import (
    DATA,
    GALLERY,
    RESULTS,
    ClaimEntry,
    Exhibit,
    NotebookEntry,
    Results,
)
from smdrepro.report.style import render_figure, use_style
from smdrepro.report.tables import csv_bytes, latex_bytes

if TYPE_CHECKING:  # So annotations quote it, or `inspect.signature` would fail.
    from matplotlib.figure import Figure

# The key of the output metadata in which a finished notebook hands its results to the runner.
RESULTS_KEY = "smdrepro"
_PACKAGES = ("numba", "numpy", "scipy", "matplotlib")
_MOST_ROWS_SHOWN, _MOST_COLUMNS_SHOWN = 30, 10


class Report:
    """The parameters, claims and files of one run of a notebook.

    `Report(name, globals())` follows the parameters cell. It replaces each parameter in
    `globals()` by its checked value, and sets the plot style. No result is written until `finish`.

    Attributes: `out` is the output folder, and `executor` is a Dask executor if the `scheduler`
    parameter gives an address, or else None.
    """

    def __init__(self, name: str, namespace: dict[str, Any]) -> None:
        self.name = checked("name", Name, name)
        declared = declared_parameters(namespace)
        values = resolve(declared, namespace)
        namespace.update(values)
        self._parameters = portable(declared, values)
        self._claims: dict[str, Claim] = {}
        self._exhibits: dict[str, Exhibit] = {}
        self._files: dict[str, bytes] = {}
        self.out = output_folder(values["out"], values["profile"])
        stem = file_stem(name, namespace)
        self._copy_named = "" if stem == name else stem
        prepare(self.out).refuse_namesake(name, self._copy_named)
        self.executor: Executor | None = None
        if values.get("scheduler"):
            # A pure task's arguments are hashed, which is slow for data and of no use here.
            self.executor = connect(values["scheduler"]).get_executor(pure=False)
        use_style()

    def rng(self, purpose: str) -> np.random.Generator:
        """A stream fixed by the seed and `purpose`, whichever cells ran before."""
        return np.random.default_rng([self._parameters["seed"], *purpose.encode()])

    def claim(
        self,
        claim_id: str,
        *,
        source: str,
        statement: str,
        check: Check | Iterable[Check],
        control: Check | Iterable[Check],
        in_words: str = "",
        given: Sequence[Hypothesis] = (),
        remedy: str = "",
        correction: str = "",
        note: str = "",
        extension: bool = False,
    ) -> None:
        """Record a claim and show its verdict.

        Args:
            in_words: The claim in one plain sentence, for the top of the gallery.
            given: Hypotheses of every check and control. If one is not met, it is inconclusive.
            remedy: The parameter to change if the experiment is too small to tell.
            correction: What the source should have said. It turns `holds` into `corrected`.
            extension: The claim is not in the sources, and the gallery counts it apart.
        """
        checks, controls = (
            [one.given(*given) for one in ([some] if isinstance(some, Check) else some)]
            for some in (check, control)
        )
        claim = Claim(
            source=source,
            statement=statement,
            in_words=in_words,
            checks=checks,
            control=controls,
            remedy=remedy,
            correction=correction,
            note=note,
            extension=extension,
        )
        self._claims[checked("claim_id", Name, claim_id)] = claim
        _show("\n\n".join([markdown.claim_block(claim_id, claim), *markdown.remarks(claim)]))

    def figure(self, figure: "Figure", name: str, caption: str, *, headline: str = "") -> None:  # noqa: UP037
        """Show and close a figure. Keep it as <notebook>-<name>.png, and its numbers under data/.

        With a `headline`, one plain sentence, it is also among the gallery's key figures.
        """
        import matplotlib.pyplot as plt

        from smdrepro.report.figure_data import figure_rows

        stem = f"{self.name}-{name}"
        formats = dict.fromkeys(["png", self._parameters["figure_format"]])
        files = {f"{stem}.{suffix}": render_figure(figure, suffix) for suffix in formats}
        files[f"{DATA}/{stem}.csv"] = csv_bytes(figure_rows(figure))
        plt.close(figure)
        if get_ipython():
            display(Image(files[f"{stem}.png"], alt=name))
        exhibit = Exhibit(kind="figure", files=list(files), caption=caption, headline=headline)
        self._keep(exhibit, files)

    def table(
        self, name: str, header: Sequence[str], rows: Iterable[Iterable[object]], caption: str
    ) -> None:
        """Keep a table as <name>.csv and in `table_format`. A small one is also shown."""
        cells = [list(row) for row in (header, *rows)]
        if any(len(row) != len(header) for row in cells):
            raise ValueError(f"every row of table {name!r} must have {len(header)} cells")
        small = len(cells) <= _MOST_ROWS_SHOWN + 1 and len(header) <= _MOST_COLUMNS_SHOWN
        texts = [list(map(_cell_text, row)) for row in cells]
        files = {f"{checked('name', Name, name)}.csv": csv_bytes(cells)}
        if self._parameters.get("table_format") == "latex":
            files[f"{name}.tex"] = latex_bytes(texts)
        shown = texts if small else []
        self._keep(Exhibit(kind="table", files=list(files), caption=caption, rows=shown), files)

    def file(self, name: str, content: str | bytes, caption: str) -> None:
        """Keep any other file under exactly this name."""
        if checked("name", Name, name).lower() in (RESULTS, GALLERY.lower(), EXECUTED, DATA):
            raise ValueError(f"the file name {name!r} is reserved")
        data = content.encode() if isinstance(content, str) else content
        self._keep(Exhibit(kind="file", files=[name], caption=caption), {name: data})

    def finish(self) -> None:
        """Write everything to the output folder at once, and show the verdicts."""
        versions = {"python": platform.python_version(), "smdrepro": __version__}
        versions |= {package: version(package) for package in _PACKAGES}
        provenance = {
            "parameters": self._parameters,
            "seed": self._parameters["seed"],
            "versions": versions,
        }
        exhibits = list(self._exhibits.values())
        entry = NotebookEntry(exhibits=exhibits, copy_named=self._copy_named, **provenance)
        results = Results(
            claims={
                claim_id: ClaimEntry(notebook=self.name, **dict(claim), **provenance)
                for claim_id, claim in self._claims.items()
            },
            notebooks={self.name: entry},
        )
        publish_results(self.out, results, self._files)
        rows = [[f"`{id_}`", c.source, markdown.verdict(c)] for id_, c in self._claims.items()]
        blocks = [markdown.table(["Claim", "Source", "Verdict"], rows)] if rows else []
        blocks.append(f"Written to {markdown.as_code(self.out)}.")
        _show("\n\n".join(blocks), {RESULTS_KEY: results.model_dump_json()})

    def _keep(self, exhibit: Exhibit, files: dict[str, bytes]) -> None:
        self._exhibits[exhibit.files[0]] = exhibit
        self._files.update(files)
        _show(markdown.caption_block(exhibit))


def _cell_text(value: object) -> str:
    return f"{value:.4g}" if isinstance(value, float | np.floating) else str(value)


def _show(text: str, metadata: dict[str, str] | None = None) -> None:
    if get_ipython():
        display({"text/markdown": text, "text/plain": text}, raw=True, metadata=metadata)
    else:  # A script's output may have a legacy code page, with no ≤.
        encoding = sys.stdout.encoding or "utf-8"
        print(text.encode(encoding, "backslashreplace").decode(encoding), end="\n\n")
