"""One build of the committed tree, away from the checkout, and machines to install it on."""

import pytest

from lab.releases import build_package

from .machine import Machine, Service


@pytest.fixture(scope="session")
def clone(source_tree, tmp_path_factory):
    """A clone in which the Debian package has been built."""
    if not (source_tree / ".git").exists():
        pytest.skip("the source tree is not a git repository")
    return build_package(source_tree, "HEAD", tmp_path_factory.mktemp("clone")).parent / "weir"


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
