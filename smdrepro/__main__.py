"""The entry point of the `smdrepro` command. It imports nothing slow until Ctrl-C is handled."""

import os
import signal
import sys

INTERRUPTED = 130


def _leave_at_once(*_: object) -> None:
    # An exception in the middle of an extension's import can come out as any other error.
    os.write(2, b"Interrupted.\n")
    os._exit(INTERRUPTED)


def main() -> None:
    # A closed terminal stops the notebooks as Ctrl-C does, unless `nohup` says not to.
    heeded = [
        number
        for number in signal.Signals
        if number.name in ("SIGINT", "SIGTERM", "SIGHUP")
        and signal.getsignal(number) != signal.SIG_IGN
    ]
    for number in heeded:
        signal.signal(number, _leave_at_once)
    from smdrepro.runner.cli import commands

    # A legacy code page has no ≤, which must not cost the verdicts of a long run.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        for number in heeded:
            signal.signal(number, signal.default_int_handler)
        commands(prog_name="smdrepro")
    except KeyboardInterrupt:
        _leave_at_once()


if __name__ == "__main__":
    main()
