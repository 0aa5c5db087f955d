"""Probing what weir lets through, and running it without privilege."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from lab.probe import Probe


@pytest.fixture
def probe(link):
    return Probe(link)


@pytest.fixture
def public_folder():
    """A folder that any user may read, which tmp_path is not."""
    with tempfile.TemporaryDirectory() as name:
        os.chmod(name, 0o755)
        yield Path(name)


@pytest.fixture
def as_nobody(weir_binary, public_folder):
    """Runs weir as an ordinary user in `public_folder`, and on a test host if one is given."""
    binary = shutil.copy(weir_binary, public_folder)
    drop = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]

    def run(*words, host=None):
        argv = [*(drop if os.geteuid() == 0 else []), binary, *words]
        return subprocess.run(host.command(*argv) if host else argv, capture_output=True,
                              text=True, timeout=30, cwd=public_folder)

    return run
