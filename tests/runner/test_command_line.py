import csv
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import jupyter_core.paths
import numba
import papermill
import pytest
from fixture_notebooks import (
    CLAIM,
    PARAMETERS,
    published_files,
    results_in,
    smdrepro,
    write_cells,
    write_notebook,
)
from nbconvert import PythonExporter

from smdrepro.runner import catalogue
from smdrepro.runner.execution import share_cores


@pytest.fixture(autouse=True)
def notebooks(tmp_path, monkeypatch):
    folder = tmp_path / "cahiers {é}"
    folder.mkdir()
    write_notebook(folder, "one")
    monkeypatch.setattr(catalogue, "notebook_folder", lambda: folder)
    monkeypatch.chdir(tmp_path)
    return folder


def test_list_shows_titles_and_parameters():
    assert re.search(r"one +About one", smdrepro("list").stdout)
    row = r"n_runs +PositiveInt +2 / 20 / 200 +independent runs"
    assert re.search(row, smdrepro("list", "one").stdout)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["onee"], "Did you mean 'one'"),
        (["-p", "etaa", "0.1"], "Did you mean 'eta'"),
        (["-p", "eta", "-1"], "eta cannot be '-1'"),
        (["-p", "out", "elsewhere"], "--out"),
        (["-p", "profile", "../elsewhere"], "profile cannot be"),
        (["-p", "n_runs", "1"], "one: n_runs must be at least the number of qs"),
        (["--jobs", "0"], "--jobs"),
        (["-f", "missing.yaml"], "missing.yaml"),
        (["--out", "cahiers {é}/one.ipynb"], "cannot write to the output folder"),
    ],
)
def test_bad_input_is_refused_before_anything_runs(tmp_path, notebooks, arguments, message):
    result = smdrepro("run", *arguments)
    assert (result.exit_code, message in result.stderr) == (2, True), result.output
    assert list(tmp_path.iterdir()) == [notebooks]


@pytest.mark.parametrize(
    ("axes", "message"),
    [
        ("eta: [0.5, -1]", "eta cannot be '-1'"),
        ("eta: [0.5, 5e-1]", "eta=0.5 twice"),
        ("n_runs: [5, 1]", "n_runs must be at least"),
        ("sead: [1]", "Did you mean 'seed'"),
        (f"seed: {list(range(101))}\n  n_runs: {list(range(1, 101))}", "10100 combinations"),
    ],
    ids=["value", "repeat", "combination", "name", "size"],
)
def test_the_whole_grid_is_checked_first(axes, message):
    Path("grid.yaml").write_text(f"grid:\n  {axes}")
    result = smdrepro("run", "-f", "grid.yaml")
    assert (result.exit_code, message in result.stderr) == (2, True), result.output
    assert not Path("figures").exists()


def test_a_profile_runs_in_this_environment_despite_a_users_kernel(
    tmp_path, notebooks, monkeypatch
):
    spec = tmp_path / "jupyter" / "kernels" / "python3"
    spec.mkdir(parents=True)
    (spec / "kernel.json").write_text('{"argv": ["false"], "display_name": "Mine"}')
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path / "jupyter"))
    write_notebook(notebooks, "one", f"import sys; assert sys.executable == {sys.executable!r}")
    result = smdrepro(
        "run", "-p", "profile", "Quick", "-p", "qs", "[1.1, 2]", "-p", "loss", "HuberLoss(2)"
    )
    assert result.exit_code == 0, result.output
    assert re.search(r"one-claim +0.5 +≤ 1 +holds", result.stdout)
    assert "[1/1] one finished" in result.stderr
    parameters = results_in(Path("figures/quick"))["claims"]["one-claim"]["parameters"]
    assert (parameters["n_runs"], parameters["qs"]) == (2, [1.1, 2])
    assert parameters["loss"] == "HuberLoss(2.0)"
    assert Path("figures/quick/executed/one.ipynb").exists()


def test_a_failing_claim_is_recorded_and_explained(tmp_path):
    out = tmp_path / "mes résultats {eta}"
    result = smdrepro("run", "-p", "eta", "2", "--out", out)
    assert result.exit_code == 1
    assert "one-claim fails: the check “step” measured 2 against ≤ 1" in result.stdout
    assert results_in(out)["claims"]["one-claim"]["verdict"] == "fails"


def test_an_inconclusive_claim_is_explained_and_is_no_failure():
    result = smdrepro("run", "-p", "eta", "1e-20")  # The control's 1 + eta is then 1.
    assert result.exit_code == 0
    assert "one-claim is inconclusive. The control “step plus 1” passes" in result.stdout


def test_the_output_folder_needs_no_file_modes(tmp_path, monkeypatch):
    out, mode = tmp_path / "exfat", jupyter_core.paths.get_file_mode
    monkeypatch.setattr(
        jupyter_core.paths, "get_file_mode", lambda f: 0o677 if out in Path(f).parents else mode(f)
    )
    result = smdrepro("run", "--out", out)
    assert result.exit_code == 0, result.output


def test_a_copy_is_editable_and_replaces_nothing(notebooks):
    (notebooks / "one.ipynb").chmod(0o444)
    assert smdrepro("copy", "one", "my/work").exit_code == 0
    copy = Path("my/work/one.ipynb")
    assert copy.read_bytes() == (notebooks / "one.ipynb").read_bytes()
    assert copy.stat().st_mode & 0o200
    copy.write_text("edited")
    result = smdrepro("copy", "one", "my/work")
    assert (result.exit_code, "exists already" in result.stderr) == (2, True)
    assert copy.read_text() == "edited"


def test_a_renamed_copy_does_not_replace_the_originals_results(notebooks):
    shutil.copy(notebooks / "one.ipynb", "mine.ipynb")
    assert smdrepro("run", "one").exit_code == 0
    before = published_files(Path("figures"))
    result = smdrepro("run", "mine.ipynb", "-p", "seed", "1")
    assert (result.exit_code, "mine would replace the results of one" in result.stdout) == (1, True)
    assert published_files(Path("figures")) == before


def test_a_notebook_exported_as_a_script_gives_the_same_files(notebooks, monkeypatch):
    script, _ = PythonExporter().from_filename(str(notebooks / "one.ipynb"))
    Path("one.py").write_text(script + "\nlater: int = 1\n", encoding="utf-8")
    assert smdrepro("run", "--out", "expected").exit_code == 0
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    printed = subprocess.run([sys.executable, "one.py"], capture_output=True, check=True).stdout
    assert b"**holds**" in printed
    assert published_files(Path("figures")) == published_files(Path("expected"))


def test_broken_notebooks_keep_their_earlier_outputs_and_stop_no_other(notebooks):
    assert smdrepro("run").exit_code == 0
    earlier = [Path("figures/one.txt"), Path("figures/executed/one.ipynb")]
    before = [path.read_bytes() for path in earlier]
    write_notebook(notebooks, "one", "1 / 0")
    write_notebook(notebooks, "killed", "import os; os._exit(9)")
    write_cells(notebooks / "unfinished.ipynb", PARAMETERS)
    write_notebook(notebooks, "whole")
    result = smdrepro("run", "-p", "seed", "1", "--jobs", "2")
    assert result.exit_code == 1
    assert "one broke: cell 6 raised ZeroDivisionError" in result.stdout
    assert "killed broke: the kernel died" in result.stdout
    assert "unfinished broke: the notebook never called report.finish()" in result.stdout
    assert [path.read_bytes() for path in earlier] == before
    assert "ZeroDivisionError" in Path("figures/executed/one.failed.ipynb").read_text("utf-8")
    claims = results_in(Path("figures"))["claims"]
    assert {id_: claim["seed"] for id_, claim in claims.items()} == {
        "one-claim": 0,
        "whole-claim": 1,
    }


def test_a_grid_has_a_folder_per_combination_and_one_summary(tmp_path, notebooks):
    label = '../../x"; raise SystemExit #'
    Path("grid.json").write_text(json.dumps({"grid": {"eta": ["5e-1", 2], "label": [label]}}))
    threads = "import numba, threadpoolctl\npools = threadpoolctl.threadpool_info()\n"
    threads += "counts = [numba.config.NUMBA_NUM_THREADS] + [p['num_threads'] for p in pools]\n"
    write_notebook(notebooks, "one", threads + "report.file('threads', str(max(counts)), '')")
    assert smdrepro("run", "-f", "grid.json", "--out", "out", "--jobs", "2").exit_code == 1
    with Path("out/summary.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert [(row["eta"], row["verdict"]) for row in rows] == [("0.5", "holds"), ("2.0", "fails")]
    for row in rows:
        folder = Path("out", row["folder"])
        assert folder.resolve().parent == tmp_path / "out"
        assert results_in(folder)["claims"]["one-claim"]["parameters"]["label"] == label
        assert int((folder / "threads").read_text()) <= max(1, numba.config.NUMBA_NUM_THREADS // 2)
        assert f"({row['folder']}/README.md)" in Path("out/summary.md").read_text("utf-8")
    assert {path.name for path in tmp_path.iterdir()} == {notebooks.name, "grid.json", "out"}


def test_a_grid_draws_its_claims_and_reruns_no_notebook_in_vain(notebooks):
    start = "from smdrepro.report import Report, at_most\nreport = Report('two', globals())"
    counted = "eta = 0.5\nopen('two.log', 'a').write('run ')"
    without_eta = PARAMETERS.replace("eta: PositiveFloat = 0.5\n", "")
    write_cells(notebooks / "two.ipynb", without_eta, start, counted, CLAIM, "report.finish()")
    Path("grid.yaml").write_text("grid:\n  eta: [0.25, 0.5]\n  label: [=1+1]")
    Path("figures").mkdir()
    Path("figures/summary.md").write_text("![](summary-stale.png)")
    Path("figures/summary-stale.png").touch()
    assert smdrepro("run", "-f", "grid.yaml", "--table-format", "latex").exit_code == 0
    assert Path("two.log").read_text() == "run "
    with Path("figures/summary.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert [row["measured"] for row in rows] == ["0.25", "0.5", "0.5", "0.5"]
    for row in rows:
        assert row["label"] == "'=1+1"
        assert row["claim"] in results_in(Path("figures", row["folder"]))["claims"]
        assert Path("figures", row["folder"], "two.txt").exists()
    summaries = {path.name for path in Path("figures").glob("summary*")}
    assert summaries == {"summary.md", "summary.csv", "summary.tex", "summary-one-claim.png"}


@pytest.mark.parametrize(
    ("cores", "requested", "n_jobs", "expected"),
    [(8, 1, 5, (1, 8)), (8, 3, 5, (3, 2)), (8, 4, 2, (2, 4)), (2, 8, 8, (2, 1))],
)
def test_jobs_share_the_cores(cores, requested, n_jobs, expected):
    assert share_cores(cores, requested, n_jobs) == expected


def test_the_manuals_notebook_gives_the_same_files_under_plain_papermill(notebooks):
    manual = (Path(__file__).parents[2] / "docs" / "notebooks.md").read_text(encoding="utf-8")
    cells = re.findall(r"```python\n(.*?)```", manual.partition("## Writing a notebook")[2], re.S)
    path = write_cells(Path("example.ipynb"), *cells)
    papermill.execute_notebook(path, "out.ipynb", {"profile": "quick", "n_runs": 1e3})
    assert smdrepro("run", path, "--profile=quick", "-p", "n_runs", "1e3", "--out=b").exit_code == 0
    assert published_files(Path("figures/quick")) == published_files(Path("b"))


def test_plain_papermill_refuses_a_misspelt_name(notebooks):
    path = write_notebook(Path(), "two")
    with pytest.raises(papermill.PapermillExecutionError, match="Did you mean 'eta'"):
        papermill.execute_notebook(path, "out.ipynb", {"etaa": 0.1})


def test_the_executor_runs_on_the_schedulers_workers(notebooks):
    distributed = pytest.importorskip("distributed")
    cell = "import os; report.file('pid', str(report.executor.submit(os.getpid).result()), '')"
    write_notebook(notebooks, "one", cell)
    with distributed.LocalCluster(
        n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as cluster:
        result = smdrepro("run", "--scheduler", cluster.scheduler_address)
        assert result.exit_code == 0, result.output
        assert int(Path("figures/pid").read_text()) == cluster.workers[0].pid
    assert b"127.0.0.1" not in Path("figures/results.json").read_bytes()


def test_a_scheduler_without_the_extra_names_the_remedy(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    result = smdrepro("run", "--scheduler", "tcp://127.0.0.1:8786")
    assert (result.exit_code, "`dask` extra" in result.stderr) == (2, True)


def test_a_malformed_scheduler_address_is_refused():
    pytest.importorskip("distributed")
    result = smdrepro("run", "--scheduler", "tpc://127.0.0.1:8786")
    assert (result.exit_code, "unknown address scheme 'tpc'" in result.stderr) == (2, True)
