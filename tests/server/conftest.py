"""The packages, the disk, and a booted server for each test and kernel."""

import os
import subprocess
from pathlib import Path

import pytest

from lab.lab import Lab
from lab.releases import RELEASE, build_package

from booted import Server, make_disk

TREE = Path(__file__).resolve().parents[2]
BUILD = TREE / os.environ.get("WEIR_BUILD", "build")
ROOT = BUILD / "server/root"


@pytest.fixture(scope="session")
def packages(tmp_path_factory):
    return {name: build_package(TREE, commit, tmp_path_factory.mktemp(name))
            for name, commit in (("current", "HEAD"), ("release", RELEASE))}


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    """Has the disk and the key to log in with."""
    made = tmp_path_factory.mktemp("server")
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", made / "key"], check=True)
    make_disk(ROOT, made)
    yield made
    (made / "disk").unlink()


@pytest.fixture(params=["6.1", "6.12"])
def server(request, packages, folder, tmp_path):
    with Lab(BUILD, tmp_path) as lab:
        yield Server(lab, ROOT, folder, request.param, packages)
