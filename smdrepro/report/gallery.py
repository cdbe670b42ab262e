"""The README.md of an output folder, written from results.json alone."""

import json
from collections import Counter
from collections.abc import Iterator
from typing import get_args

from smdrepro.report import markdown
from smdrepro.report.claims import Verdict
from smdrepro.report.results import RESULTS, ClaimEntry, Exhibit, Results

TITLE = "# Stochastic mirror descent: the reproduced results"

_INTRODUCTION = """\
Stochastic mirror descent (SMD) is stochastic gradient descent (SGD) with its own way to measure
distance, set by a *potential*. Each claim below was put to a numerical experiment. The sources are
Azizan and Hassibi's poster, *A Characterization of Stochastic Mirror Descent Algorithms and Their
Convergence Properties*, and Abernethy's *Lecture 13: Stochastic Gradient Descent and Mirror
Descent*."""

_HOW_TO_READ = f"""\
A **check** holds a measured number against a prediction, within a tolerance. A **control** is a
check with a hypothesis broken, and must be refuted. A claim **holds** if every check passes and
every control is refuted, and is **corrected** if that is so of a corrected statement. It **fails**
if a check is refuted, and is **inconclusive** if the experiment is too small to tell or a
hypothesis is not met. Brackets give a confidence interval: an inequality passes only if all of it
does.

`smdrepro run` wrote this page. [{RESULTS}]({RESULTS}) has every number in full."""


def render_gallery(results: Results) -> str:
    claims = results.claims
    blocks = [
        TITLE,
        _INTRODUCTION,
        *_overview("Claims", {id_: c for id_, c in claims.items() if not c.extension}),
        *_overview("Beyond the sources", {id_: c for id_, c in claims.items() if c.extension}),
        *_remarks("Corrections", "correction", claims),
        *_key_figures(results),
        *_remarks("Why some claims are inconclusive", "reason", claims),
        *_remarks("Misprints and caveats", "note", claims),
        "## How to read the evidence",
        _HOW_TO_READ,
    ]
    for name in results.notebooks:
        blocks += _notebook_section(name, results)
    return "\n\n".join(blocks) + "\n"


def _overview(heading: str, claims: dict[str, ClaimEntry]) -> Iterator[str]:
    if not claims:
        return
    counts = Counter(claim.verdict for claim in claims.values())
    yield f"## {heading}"
    yield " ".join(f"{verdict.capitalize()}: {counts[verdict]}." for verdict in get_args(Verdict))
    # The claims of one document stay together.
    documents = [claim.source.partition(",")[0] for claim in claims.values()]
    rows = [
        [claim.in_words or claim.statement, _link(claim_id, claim), markdown.verdict(claim)]
        for document in dict.fromkeys(documents)
        for (claim_id, claim), own in zip(claims.items(), documents, strict=True)
        if own == document
    ]
    yield markdown.table(["Claim", "Source and evidence", "Verdict"], rows)


def _link(claim_id: str, claim: ClaimEntry) -> str:
    return f"[{markdown.prose(claim.source)}](#{claim_id})"


def _remarks(heading: str, field: str, claims: dict[str, ClaimEntry]) -> Iterator[str]:
    items = [
        f"- {_link(claim_id, claim)}. {markdown.prose(getattr(claim, field))}"
        for claim_id, claim in claims.items()
        if getattr(claim, field)
    ]
    if items:
        yield f"## {heading}"
        yield "\n".join(items)


def _key_figures(results: Results) -> Iterator[str]:
    blocks = [
        f"{_image(exhibit)}\n\n{markdown.prose(exhibit.headline)} ([more](#notebook-{name}))"
        for name, entry in results.notebooks.items()
        for exhibit in entry.exhibits
        if exhibit.headline
    ]
    if blocks:
        yield "## Key figures"
        yield from blocks


def _notebook_section(name: str, results: Results) -> Iterator[str]:
    entry = results.notebooks[name]
    yield f"## Notebook `{name}`"
    yield from map(_exhibit, entry.exhibits)
    for claim_id, claim in results.claims.items():
        if claim.notebook == name:
            yield f"### {claim_id}"
            yield markdown.claim_block(claim_id, claim)
    settings = [
        markdown.as_code(f"{parameter} = {json.dumps(value, ensure_ascii=False)}")
        for parameter, value in entry.parameters.items()
    ]
    versions = [f"{package} {version}" for package, version in entry.versions.items()]
    yield f"**Parameters.** {', '.join(settings)}"
    yield f"**Versions.** {markdown.prose(', '.join(versions))}"


def _image(exhibit: Exhibit) -> str:
    return f"![{exhibit.files[0]}]({exhibit.files[0]})"


def _exhibit(exhibit: Exhibit) -> str:
    image = f"{_image(exhibit)}\n\n" if exhibit.kind == "figure" else ""
    links = ", ".join(f"[{name}]({name})" for name in exhibit.files)
    return f"{image}{markdown.caption_block(exhibit)} ({links})"
