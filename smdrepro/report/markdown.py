"""Markdown that reads the same in Jupyter and on a code host."""

import re
from collections.abc import Iterable, Sequence

from smdrepro.report.claims import Check, Claim
from smdrepro.report.results import Exhibit

_MARKS = {"holds": "✓", "corrected": "✎", "inconclusive": "?", "fails": "✗"}
_SPANS = re.compile(r"(?P<code>(`+).+?(?<!`)\2(?!`))|(?P<math>\$\$.+?\$\$|\$[^$]+\$)|[<|]")
# A bar would end a table cell, and an angle bracket would open an HTML tag.
_IN_MATH = {r"\|": r"\Vert{}", "|": r"\vert{}", "<": r"\lt{}"}
_IN_PROSE = {"<": "&lt;", "|": "&#124;"}


def as_code(value: object) -> str:
    """Any value as an inline code span, so that none of it is read as markup."""
    text = " ".join(str(value).split())
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text or not text else f"`{text}`"


def prose(text: str, in_table: bool = False) -> str:
    """Markdown with mathematics, on one line and with no HTML."""

    def escape(match: re.Match[str]) -> str:
        if match["code"]:
            return match[0].replace("|", r"\|") if in_table else match[0]
        if match["math"]:
            return re.sub(r"\\\||[|<]", lambda symbol: _IN_MATH[symbol[0]], match[0])
        return _IN_PROSE[match[0]]

    return _SPANS.sub(escape, " ".join(text.split()))


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def line(cells: Sequence[str]) -> str:
        return "| " + " | ".join(prose(cell, in_table=True) for cell in cells) + " |"

    return "\n".join([line(header), "|---" * len(header) + "|", *map(line, rows)])


def number(value: float) -> str:
    """Three significant digits, or all those before the point of a number below a million."""
    text = f"{value:.0f}" if 999.5 <= abs(value) < 1e6 else f"{value:.3g}"
    return re.sub(r"e\+?(-?)0*", r"e\1", text)


def measurement(check: Check) -> str:
    text = number(check.measured)
    if text == number(check.predicted) and check.measured != check.predicted:
        gap = check.measured - check.predicted
        text += f" {'+' if gap > 0 else '−'} {number(float(f'{abs(gap):.2g}'))}"
    if check.interval:
        text += f" [{', '.join(map(number, check.interval))}]"
    return text


def prediction(check: Check) -> str:
    sign = {"=": "±", "≤": "+", "≥": "−"}[check.relation]
    margin = f" {sign} {number(check.tolerance)}" if check.tolerance else ""
    return f"{check.relation} {number(check.predicted)}{margin}"


def verdict(claim: Claim) -> str:
    return f"{_MARKS[claim.verdict]} **{claim.verdict}**"


def evidence(claim: Claim) -> str:
    """A table of every check and control, with the unexpected outcomes marked."""
    surprises, mark = claim.surprises(), _MARKS[claim.verdict]
    rows = [
        [
            role,
            check.what,
            measurement(check),
            prediction(check),
            f"{mark} **{check.outcome}**" if (role, check) in surprises else f"✓ {check.outcome}",
        ]
        for role, checks in [("check", claim.checks), ("control", claim.control)]
        for check in checks
    ]
    return table(["Role", "Quantity", "Measured", "Predicted", "Outcome"], rows)


def remarks(claim: Claim) -> list[str]:
    labelled = [("Reason", claim.reason), ("Correction", claim.correction), ("Note", claim.note)]
    return [f"**{label}.** {prose(text)}" for label, text in labelled if text]


def claim_block(claim_id: str, claim: Claim) -> str:
    heading = f"{verdict(claim)}: `{claim_id}` ({prose(claim.source)})"
    return "\n\n".join([heading, f"> {prose(claim.statement)}", evidence(claim)])


def caption_block(exhibit: Exhibit) -> str:
    """What follows a figure, or stands for a table or a file."""
    caption = f"**{exhibit.kind.capitalize()}.** {prose(exhibit.caption)}"
    return f"{table(exhibit.rows[0], exhibit.rows[1:])}\n\n{caption}" if exhibit.rows else caption
