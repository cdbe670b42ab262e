import errno
import math
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import matplotlib
import pytest
from fixture_notebooks import finish_with_claim, published_files, results_in, start_report
from markdown_it import MarkdownIt
from matplotlib.figure import Figure

from smdrepro.report import as_code, at_most, markdown
from smdrepro.report.locations import output_folder
from smdrepro.report.parameters import InputError
from smdrepro.report.publish import prepare


@pytest.fixture(autouse=True)
def _keep_the_plot_style():
    with matplotlib.rc_context():
        yield


def publish(name, out, measured=0.5, **overrides):
    finish_with_claim(start_report(name, out, **overrides)[0], measured)


def test_an_entry_has_its_evidence_and_provenance(tmp_path):
    publish("one", tmp_path, seed=3)
    results = results_in(tmp_path)
    entry = results["claims"]["one-claim"]
    assert results["format"] == 2
    keys = ("verdict", "measured", "predicted", "tolerance", "seed")
    assert [entry[key] for key in keys] == ["holds", 0.5, 1, 0, 3]
    assert entry["control"][0]["outcome"] == "refuted"
    assert entry["parameters"]["n_runs"] == 20
    assert {"python", "numba", "smdrepro"} <= entry["versions"].keys()


@pytest.mark.parametrize(("value", "text"), [(math.nan, "NaN"), (math.inf, "Infinity")])
def test_a_number_that_json_lacks_survives_a_merge(tmp_path, value, text):
    publish("one", tmp_path, value)
    publish("two", tmp_path)
    entry = results_in(tmp_path)["claims"]["one-claim"]
    assert (entry["measured"], entry["verdict"]) == (text, "fails")


def test_a_rerun_replaces_its_own_outputs_and_keeps_the_rest(tmp_path):
    publish("one", tmp_path)
    publish("two", tmp_path)
    (tmp_path / "mine.txt").write_text("a user's file")
    start_report("one", tmp_path)[0].finish()
    assert list(results_in(tmp_path)["claims"]) == ["two-claim"]
    assert set(published_files(tmp_path)) == {"README.md", "results.json", "two.txt", "mine.txt"}


def test_writers_at_once_lose_no_entries(tmp_path):
    reports = [start_report(f"n{index}", tmp_path)[0] for index in range(12)]
    for report in reports:
        report.file(f"{report.name}.txt", "", "Nothing.")
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda report: report.finish(), reports))
    assert set(results_in(tmp_path)["notebooks"]) == {report.name for report in reports}


@pytest.mark.parametrize("files_that_fit", range(3))
def test_a_full_disk_changes_nothing(tmp_path, monkeypatch, files_that_fit):
    publish("one", tmp_path)
    before = published_files(tmp_path)
    room = iter(range(files_that_fit))

    def fsync(descriptor):
        if next(room, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(OSError, match="No space"):
        publish("one", tmp_path, 0.25)
    assert published_files(tmp_path) == before


@pytest.mark.parametrize("renames_done", range(3))
def test_the_next_run_completes_a_commit_that_was_cut_short(tmp_path, monkeypatch, renames_done):
    publish("one", tmp_path / "whole", 0.25)
    publish("one", tmp_path / "cut")
    life, replace = iter(range(renames_done)), Path.replace

    def dying_replace(path, target):
        if path != target and next(life, None) is None:
            raise SystemExit
        return replace(path, target)

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Path, "replace", dying_replace)
        publish("one", tmp_path / "cut", 0.25)
    prepare(tmp_path / "cut")
    assert published_files(tmp_path / "cut") == published_files(tmp_path / "whole")


@pytest.mark.parametrize("name", ["README.md", "results.json"])
@pytest.mark.parametrize("content", ["# My project", '{"accuracy": 1}'])
def test_a_users_file_is_never_overwritten(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=name):
        publish("one", tmp_path)
    assert published_files(tmp_path) == {name: content.encode()}


@pytest.mark.parametrize(
    "name", ["../up.txt", "/root.txt", "a\\b", "..", "results.json", "data", "x\n"]
)
def test_a_file_name_cannot_leave_the_folder_or_replace_an_index(tmp_path, name):
    with pytest.raises(ValueError, match=r"pattern|reserved"):
        start_report("one", tmp_path)[0].file(name, "", "Nothing.")


def test_two_notebooks_cannot_share_a_file(tmp_path):
    publish("one", tmp_path)
    report, _ = start_report("two", tmp_path)
    report.file("one.txt", "", "Nothing.")
    with pytest.raises(InputError, match=r"one\.txt"):
        report.finish()


def test_two_notebooks_cannot_share_a_claim(tmp_path):
    publish("one", tmp_path)
    report, _ = start_report("two", tmp_path)
    evidence = dict(check=at_most("it", 0, 1), control=at_most("it", 2, 1))
    report.claim("one-claim", source="Fixture", statement="Another.", **evidence)
    with pytest.raises(InputError, match="one-claim"):
        report.finish()


def test_a_file_held_open_is_named_and_no_result_is_lost(tmp_path, monkeypatch):
    publish_everything(tmp_path / "free", seed=1)
    publish_everything(tmp_path / "held")
    before, replace = published_files(tmp_path / "held"), Path.replace

    def as_on_windows(path, target):
        if target.name == "steps.csv":
            raise PermissionError(errno.EACCES, "Access is denied")
        return replace(path, target)

    with monkeypatch.context() as patch, pytest.raises(OSError, match=r"steps\.csv.*Close it"):
        patch.setattr(Path, "replace", as_on_windows)
        publish_everything(tmp_path / "held", seed=1)
    assert published_files(tmp_path / "held") == before
    prepare(tmp_path / "held")
    assert published_files(tmp_path / "held") == published_files(tmp_path / "free")


def test_a_folder_of_format_1_keeps_every_file_field_and_verdict(tmp_path):
    def contains(new, old):
        if isinstance(old, dict):
            return all(contains(new[key], value) for key, value in old.items())
        if isinstance(old, list):
            return all(contains(*pair) for pair in zip(new, old, strict=True))
        return new == old

    out = shutil.copytree(Path(__file__).parent / "format_1", tmp_path / "out")
    old, old_files = results_in(out), published_files(out)
    assert (old.pop("format"), len(old["claims"])) == (1, 4)
    publish("one", out)
    assert contains(results_in(out), old)
    files = published_files(out)
    assert {name for name in old_files if files[name] != old_files[name]} == {
        "README.md",
        "results.json",
    }
    gallery = files["README.md"].decode()
    assert "Holds: 2. Corrected: 1. Inconclusive: 0. Fails: 2." in gallery
    assert all(part in gallery for part in ("earlier-line.png", "| λ | step |", "A misprint."))


def test_extensions_are_counted_apart(tmp_path):
    publish("one", tmp_path)
    finish_with_claim(start_report("two", tmp_path)[0], 2, extension=True)
    sources, beyond = (tmp_path / "README.md").read_text("utf-8").split("## Beyond the sources")
    assert "Holds: 1. Corrected: 0. Inconclusive: 0. Fails: 0." in sources
    assert "Holds: 0. Corrected: 0. Inconclusive: 0. Fails: 1." in beyond


def publish_everything(out, **overrides):
    report, _ = start_report("one", out, **overrides)
    figure = Figure()
    figure.subplots().plot(report.rng("line").random(3))
    report.figure(figure, "line", "A line.", headline="It goes up.")
    report.table("steps", ["q", "step"], [[2, 1 / 3]], "The steps.")
    finish_with_claim(
        report, correction="Divide by η.", note="A misprint.", in_words="It is small."
    )


def test_the_gallery_has_plain_claims_first_and_the_evidence_below(tmp_path):
    publish_everything(tmp_path)
    page = (tmp_path / "README.md").read_text(encoding="utf-8")
    parts = [
        "| It is small. | [Fixture](#one-claim) | ✎ **corrected** |",
        "## Corrections",
        "Divide by η.",
        "](one-line.png)\n\nIt goes up.",
        "A misprint.",
        "](one-line.png)\n\n**Figure.** A line.",
        "](data/one-line.csv)",
        "| 2 | 0.3333 |",
        "| control | a larger one | 7 | ≤ 1 | ✓ refuted |",
    ]
    positions = [page.index(part) for part in parts]
    assert positions == sorted(positions)
    assert (tmp_path / "steps.csv").read_text() == f"q,step\n2,{1 / 3}\n"


@pytest.mark.parametrize(("suffix", "start"), [("svg", b"<?xml"), ("pdf", b"%PDF")])
def test_outputs_depend_on_the_seed_but_name_no_path(tmp_path, suffix, start):
    for folder, seed in [("a", 0), ("b", 0), ("c", 1)]:
        publish_everything(
            tmp_path / folder, figure_format=suffix, seed=seed, data_dir=str(tmp_path)
        )
    first, again, other = (published_files(tmp_path / folder) for folder in "abc")
    assert first[f"one-line.{suffix}"].startswith(start)
    assert first == again
    assert first["one-line.png"] != other["one-line.png"]
    assert not any(str(tmp_path.parent).encode() in content for content in first.values())


@pytest.mark.parametrize(
    "value", ["<script>x</script>", "` <b>x</b> ``", "a | b", "x\n\n# ![y](z)", "$ [y](z) $"]
)
def test_a_value_stays_text_in_the_gallery(tmp_path, value):
    def tags(label):
        report, _ = start_report("one", tmp_path, label=label)
        report.table("t", ["label", "n"], [[as_code(label), 1]], f"Of {as_code(label)}.")
        report.finish()
        blocks = MarkdownIt().enable("table").parse((tmp_path / "README.md").read_text("utf-8"))
        return [token.type for block in blocks for token in [block, *(block.children or [])]]

    assert tags(value) == tags("plain")


def test_bars_in_mathematics_do_not_end_a_table_cell():
    expected = r"$\Vert{}x\Vert{} \lt{} \vert{}y\vert{}$ &#124; &lt;"
    assert markdown.prose(r"$\|x\| < |y|$ | <") == expected


def test_the_default_folder_is_the_checkouts_or_else_here(tmp_path, monkeypatch):
    (tmp_path / "notebooks").mkdir()
    monkeypatch.chdir(tmp_path / "notebooks")
    assert output_folder("", "default") == tmp_path / "notebooks" / "figures"
    (tmp_path / "smdrepro").mkdir()
    (tmp_path / "smdrepro" / "__init__.py").touch()
    assert output_folder("", "default") == tmp_path / "figures"
    assert output_folder("", "quick") == tmp_path / "figures" / "quick"
    assert output_folder("there", "quick") == tmp_path / "notebooks" / "there"
