"""Measures a running controller on test hosts, and prints a line for each figure.

    live.py BUILD_FOLDER [PART-OF-A-ROW'S-NAME [FIGURES.tsv]]

Each live_*.py beside this file has ROWS, a dict from a name to a function. That gets a Lab, and
yields (what was measured, the figure as text or as a figures.Compared).
"""

import contextlib
import importlib
import io
import os
import sys
import tempfile
from pathlib import Path

from figures import record

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent / "e2e"))

from lab.lab import Lab  # noqa: E402 (the path must be set first)


def measure(build, name, row, file):
    # A Lab ends by printing its controllers' logs, which matter only after a failure.
    figures, logs = sys.stdout, io.StringIO()
    try:
        with contextlib.redirect_stdout(logs), tempfile.TemporaryDirectory() as folder, \
                Lab(build, Path(folder)) as lab:
            for what, figure in row(lab):
                print(f"{name + ': ' + what:<66} {figure}", file=figures, flush=True)
                record(file, name, what, figure)
    except Exception:
        sys.stderr.write(logs.getvalue())
        raise


def main(build=None, only="", figures_path=os.devnull, *surplus):
    if not build or surplus:
        sys.exit(__doc__)
    if os.geteuid() != 0:
        sys.exit("live.py: network namespaces and BPF need root")
    os.environ["PATH"] += ":/usr/sbin:/sbin"
    for path in sorted(HERE.glob("live_*.py")):
        for name, row in importlib.import_module(path.stem).ROWS.items():
            if only in name:
                with open(figures_path, "a") as file:
                    measure(Path(build).resolve(), name, row, file)


if __name__ == "__main__":
    main(*sys.argv[1:])
