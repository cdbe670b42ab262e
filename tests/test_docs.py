"""The examples in the README, the pages under docs/ and the docstrings."""

import doctest
import importlib
import importlib.util
import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

import smdrepro as smd

ROOT = Path(__file__).parents[1]
# The line before a block may be <!-- not run: why --> or <!-- needs: module -->.
BLOCK = re.compile(
    r"^(?:<!-- (?P<mark>not run|needs): (?P<detail>[^\n]+) -->\n)?```python\n(?P<code>.*?)^```$",
    re.MULTILINE | re.DOTALL,
)


def runnable_blocks(text):
    """Each block's code, padded so that a traceback has the page's line numbers."""
    return [
        "\n" * text.count("\n", 0, block.start("code")) + block["code"]
        for block in BLOCK.finditer(text)
        if block["mark"] is None
        or (block["mark"] == "needs" and importlib.util.find_spec(block["detail"]))
    ]


def read(path):
    return path.read_text(encoding="utf-8")


PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
MODULES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts)
    for path in sorted(ROOT.glob("smdrepro/**/*.py"))
    if ">>> " in read(path)
]


def test_only_marked_blocks_are_left_out():
    marks = ["", "<!-- not run: a GPU -->", "<!-- needs: math -->", "<!-- needs: absent_module -->"]
    page = "".join(f"{mark}\n```python\n{i}\n```\n" for i, mark in enumerate(marks))
    assert runnable_blocks(page) == ["\n" * 2 + "0\n", "\n" * 10 + "2\n"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_of_a_page_run(page, tmp_path, monkeypatch):
    text = read(page)
    assert len(BLOCK.findall(text)) == text.count("```py"), "a block would be overlooked"
    blocks = runnable_blocks(text)
    monkeypatch.chdir(tmp_path)
    if any("Report(" in code for code in blocks):  # A report reads the notebook's cell history.
        cells = [nbformat.v4.new_code_cell(code.lstrip()) for code in blocks]
        NotebookClient(nbformat.v4.new_notebook(cells=cells), kernel_name="python3").execute()
        assert (tmp_path / "figures" / "results.json").is_file()
    else:
        namespace = {"__name__": "__main__"}
        for code in blocks:
            exec(compile(code, page, "exec"), namespace)


@pytest.mark.parametrize("module", MODULES)
def test_the_examples_in_docstrings_give_what_they_show(module):
    # Not doctest's own search, which passes over classes that go by their public names.
    text = read(ROOT.joinpath(*module.split(".")).with_suffix(".py")).replace('"""', "")
    names = vars(importlib.import_module(module)) | {"smd": smd}
    results = doctest.DocTestRunner().run(
        doctest.DocTestParser().get_doctest(text, names, module, None, 0)
    )
    assert results.attempted
    assert not results.failed
