"""One build of the committed tree, away from the checkout, and machines to install it on."""

import os
import subprocess

import pytest

from .machine import Machine, Service


@pytest.fixture(scope="session")
def clone(source_tree, tmp_path_factory):
    """A clone in which the Debian package has been built."""
    if not (source_tree / ".git").exists():
        pytest.skip("the source tree is not a git repository")
    folder = tmp_path_factory.mktemp("clone")
    # The checkout may be another user's.
    (folder / "gitconfig").write_text("[safe]\ndirectory = *\n")
    environment = {"PATH": os.environ["PATH"], "GIT_CONFIG_GLOBAL": folder / "gitconfig",
                   "DEB_BUILD_OPTIONS": "noautodbgsym"}
    subprocess.run(["git", "clone", "--quiet", "--depth=1", source_tree.as_uri(), folder / "weir"],
                   env=environment, check=True)
    subprocess.run(["dpkg-buildpackage", "--build=binary", "--no-sign", "--no-pre-clean"],
                   cwd=folder / "weir", env=environment, check=True)
    return folder / "weir"


@pytest.fixture(scope="session")
def package(clone):
    return next(clone.parent.glob("weir_*.deb"))


@pytest.fixture
def machine(lab, link):
    return Machine(lab, link.server)


@pytest.fixture
def install(machine, source_tree, build):
    """Runs a target of the checkout's Makefile on the machine, and never builds."""
    return lambda *words: machine.run("make", "-C", source_tree, f"BUILD={build}",
                                      f"--old-file={build}/weir", *words)


@pytest.fixture
def service(lab, machine, install):
    """The checkout's weir, installed and not yet started."""
    install("install")
    return Service(lab, machine, "/usr/local/lib/systemd/system/weir.service")
