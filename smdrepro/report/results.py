"""The contents of results.json."""

from pathlib import Path
from typing import Any, Literal

from pydantic import Field, ValidationError

from smdrepro.report.claims import Claim, Name, Record
from smdrepro.report.parameters import InputError

RESULTS = "results.json"
GALLERY = "README.md"


class Exhibit(Record):
    """A figure, a table or another file. A small table also keeps its header and rows."""

    kind: Literal["figure", "table", "file"]
    files: list[Name]
    caption: str
    rows: list[list[str]] = Field(default_factory=list)


class Provenance(Record):
    parameters: dict[str, Any]
    seed: int
    versions: dict[str, str]


class ClaimEntry(Provenance, Claim):
    notebook: Name


class NotebookEntry(Provenance):
    exhibits: list[Exhibit]


class Results(Record):
    format: Literal[1] = 1
    claims: dict[Name, ClaimEntry]
    notebooks: dict[Name, NotebookEntry]

    def files(self) -> set[str]:
        entries = self.notebooks.values()
        return {name for entry in entries for exhibit in entry.exhibits for name in exhibit.files}

    def updated(self, new: "Results") -> "Results":
        """These results, with those of the notebooks in `new` replaced."""
        others = Results(
            claims={id_: c for id_, c in self.claims.items() if c.notebook not in new.notebooks},
            notebooks={name: n for name, n in self.notebooks.items() if name not in new.notebooks},
        )
        if clashes := others.files() & new.files():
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
            f"{path} is not a results file of format 1; move it away or choose another folder"
        ) from error
