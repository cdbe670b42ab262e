import signal
import subprocess
import sys
import time

import psutil
import pytest
from fixture_notebooks import finish_with_claim, published_files, start_report, write_notebook

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX signals")

# Like a compiled loop, this cell ignores an interrupt.
ENDLESS = """\
import pathlib, signal, time
signal.signal(signal.SIGINT, signal.SIG_IGN)
pathlib.Path("running").touch()
time.sleep(600)
"""


def wait_until(condition):
    for _ in range(2400):
        if condition():
            return
        time.sleep(0.05)
    pytest.fail("gave up waiting")


def heed_signals():
    """Tests started in the background or under `nohup` inherit these as ignored."""
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize(("name", "status"), [("SIGINT", 130), ("SIGHUP", 130), ("SIGKILL", -9)])
def test_a_signal_leaves_no_kernel_and_the_earlier_outputs(tmp_path, name, status):
    out = tmp_path / "figures"
    finish_with_claim(start_report("one", out)[0])
    before = published_files(out)
    paths = [write_notebook(tmp_path, notebook, ENDLESS) for notebook in ("one", "two")]
    command = [sys.executable, "-m", "smdrepro", "run", *paths]
    with subprocess.Popen(
        command, cwd=tmp_path, stderr=subprocess.PIPE, text=True, preexec_fn=heed_signals
    ) as process:
        try:
            wait_until((tmp_path / "running").exists)
            kernels = psutil.Process(process.pid).children(recursive=True)
            process.send_signal(getattr(signal, name))
            errors = process.communicate(timeout=120)[1]
        finally:
            process.kill()
    assert process.returncode == status
    assert "Traceback" not in errors
    assert kernels
    wait_until(lambda: all(map(has_ended, kernels)))
    assert published_files(out) == before


# As some extensions do, this import turns any exception into an ImportError.
INTERRUPTED_IMPORT = """\
import signal, sys

class Interrupting:
    def find_spec(self, name, *_):
        if name == "numpy":
            try:
                signal.raise_signal(signal.SIGINT)
            except BaseException as error:
                raise ImportError("initialization failed") from error

sys.meta_path.insert(0, Interrupting())
from smdrepro.__main__ import main
main()
"""


def test_ctrl_c_during_the_imports_gives_one_line():
    command = [sys.executable, "-c", INTERRUPTED_IMPORT, "list"]
    done = subprocess.run(command, capture_output=True, text=True, preexec_fn=heed_signals)
    assert (done.returncode, done.stderr) == (130, "Interrupted.\n")
