"""The contents of results.json."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, ValidationError

from smdrepro.report.claims import Claim, Name, StrictJson
from smdrepro.report.parameters import InputError

RESULTS = "results.json"
GALLERY = "README.md"
DATA = "data"
FileName = Annotated[str, Field(pattern=rf"^({DATA}/)?\w[\w.+-]*$")]


class Exhibit(StrictJson):
    """A figure, a table or another file. A small table also keeps its header and rows."""

    kind: Literal["figure", "table", "file"]
    files: list[FileName]
    caption: str
    headline: str = ""  # A key figure's sentence, for the top of the gallery.
    rows: list[list[str]] = Field(default_factory=list)


class Provenance(StrictJson):
    parameters: dict[str, Any]
    seed: int
    versions: dict[str, str]


class ClaimEntry(Provenance, Claim):
    notebook: Name


class NotebookEntry(Provenance):
    exhibits: list[Exhibit]
    copy_named: str = ""  # The name of the file that ran, if it is not the notebook's own.


class Results(StrictJson):
    format: Literal[1, 2] = 2  # Format 1 lacks only fields that have defaults.
    claims: dict[Name, ClaimEntry]
    notebooks: dict[Name, NotebookEntry]

    def files(self) -> set[str]:
        entries = self.notebooks.values()
        return {name for entry in entries for exhibit in entry.exhibits for name in exhibit.files}

    def refuse_namesake(self, name: str, copy_named: str) -> None:
        """A renamed copy still reports under its original's name, and would replace its results."""
        if name in self.notebooks and self.notebooks[name].copy_named != copy_named:
            raise InputError(
                f"{copy_named or name} would replace the results of"
                f" {self.notebooks[name].copy_named or name}, as both report under the name"
                f" {name!r}; choose another output folder"
            )

    def updated(self, new: Results) -> Results:
        """These results, with those of the notebooks in `new` replaced."""
        for name, entry in new.notebooks.items():
            self.refuse_namesake(name, entry.copy_named)
        others = Results(
            claims={id_: c for id_, c in self.claims.items() if c.notebook not in new.notebooks},
            notebooks={name: n for name, n in self.notebooks.items() if name not in new.notebooks},
        )
        if clashes := others.files() & new.files() or others.claims.keys() & new.claims.keys():
            raise InputError(f"another notebook in {RESULTS} already wrote {min(clashes)}")
        claims = (others.claims | new.claims).items()
        return Results(
            claims=dict(sorted(claims, key=lambda item: item[1].notebook)),
            notebooks=dict(sorted((others.notebooks | new.notebooks).items())),
        )


def read_results(folder: Path) -> Results:
    path = folder / RESULTS
    if not path.exists():
        return Results(claims={}, notebooks={})
    try:
        return Results.model_validate_json(path.read_text(encoding="utf-8-sig"))
    except (ValidationError, UnicodeError) as error:
        raise InputError(
            f"{path} is not a results file of format 1 or 2; move it away or choose another folder"
        ) from error
