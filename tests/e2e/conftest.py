"""Fixtures that every end-to-end test may use."""

import os
from pathlib import Path

import pytest

pytest.register_assert_rewrite("lab", "replay.conversation", "replay.traffic")

from lab.lab import MODES, Lab  # noqa: E402 (the rewrite must be registered first)


@pytest.fixture(scope="session")
def source_tree():
    return Path(__file__).resolve().parents[2]


@pytest.fixture(scope="session")
def build(source_tree):
    """The folder that `make test-programs` filled: WEIR_BUILD, or build/."""
    return source_tree / os.environ.get("WEIR_BUILD", "build")


@pytest.fixture(scope="session")
def weir_binary(build):
    path = build / "weir"
    if not path.exists():
        pytest.exit(f"{path} is missing; scripts/test builds it", returncode=1)
    return path


@pytest.fixture
def lab(build, tmp_path):
    """Makes hosts, controllers and peers, and removes them after the test."""
    if os.geteuid() != 0:
        pytest.skip("network namespaces and BPF need root")
    with Lab(build, tmp_path) as made:
        yield made


@pytest.fixture
def link(lab):
    """Two hosts on one veth pair. weir belongs on `link.server`."""
    return lab.link()


@pytest.fixture
def weir(lab, link, weir_binary):
    """An instance of weir on `link.server`, not yet started."""
    return lab.weir(link.server)


@pytest.fixture(params=MODES)
def mode(request):
    """Runs a test once for each way to attach; give it to Weir.start()."""
    return request.param


@pytest.fixture(params=[4, 6], ids=["ipv4", "ipv6"])
def family(request):
    return request.param


def pytest_runtest_setup(item):
    mark = item.get_closest_marker("unsanitized")
    if mark and "WEIR_SANITIZED" in os.environ:
        pytest.skip(f"under the sanitizers, {mark.args[0]}")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """The Debian package and the last release are built once, so their tests share a worker."""
    for item in items:
        for built in {"clone", "release"}.intersection(item.fixturenames):
            if config.pluginmanager.hasplugin("xdist"):
                item.add_marker(pytest.mark.xdist_group(built))


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    """scripts/vm-test is there to run the tests that other machines skip."""
    report = (yield).get_result()
    if report.skipped and "WEIR_VM" in os.environ and item.get_closest_marker("vm"):
        report.outcome = "failed"
        report.longrepr = f"must not be skipped here: {report.longrepr[2]}"
