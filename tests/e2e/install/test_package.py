"""From a clone and from the package: install, limit a flood, upgrade under it, and remove."""

import re
import signal
import subprocess

from lab.footprint import Footprint
from lab.wait import wait_for

from .machine import Service

FLOODED = {"proto": "udp", "port": 9, "rate": "1/hour", "burst": 10}


def field(package, name):
    return subprocess.check_output(["dpkg-deb", "--field", package, name], text=True).strip()


def next_release(package, folder):
    subprocess.run(["dpkg-deb", "--raw-extract", package, folder / "next"], check=True)
    control = folder / "next/DEBIAN/control"
    control.write_text(re.sub(r"(?m)^Version: .*", r"\g<0>.1", control.read_text()))
    subprocess.run(["dpkg-deb", "-Znone", "--build", folder / "next"], check=True)
    return folder / "next.deb"


def upgrade_under_flood(lab, link, service, upgrade):
    """Returns what weir has in the kernel afterwards."""
    assert service.start_unit() == "STATUS=nothing to limit"
    service.write_policy(FLOODED)
    assert service.reload_unit().returncode == 0
    policy = service.policy_file.read_text()
    with lab.flooding(link) as flood:
        upgrade()
        assert service.restart_unit() == "STATUS=enforcing 1 rule"
    assert service.judged(flood.sent) == (10, flood.sent - 10)
    assert link.server.unheard_datagrams() == 10
    assert service.policy_file.read_text() == policy
    return Footprint(service)


def assert_nothing_is_left(link, footprint):
    assert footprint.links and footprint.programs and footprint.maps
    assert link.server.xdp_program("eth0") is None
    wait_for(lambda: not footprint.remains(), "every object to be freed")


def test_package_is_clean_under_lintian(package):
    done = subprocess.run(["lintian", "--fail-on=error,warning", package], capture_output=True,
                          text=True)
    assert (done.returncode, done.stdout) == (0, "")


def test_package_needs_only_libraries(package):
    needs = [item.split()[0] for item in field(package, "Depends").split(",")]
    assert [name for name in needs if not re.fullmatch(r"lib(?!clang|llvm).*(?<!-dev)", name)] == []


def test_package_builds_with_the_libraries_that_the_scripts_install(source_tree):
    def libraries(text):
        return set(re.findall(r"\blib[\w-]+-dev\b", text)) - {"libc6-dev"}

    scripts = (source_tree / "scripts/lib.sh").read_text()
    assert libraries(" ".join(re.findall(r"BUILD_PACKAGES\+?=\(([^)]*)", scripts))) <= libraries(
        (source_tree / "debian/control").read_text())


def test_package_has_the_version_of_its_program(package, clone):
    version = subprocess.check_output([clone / "build/weir", "--version"], text=True).split()[1]
    assert field(package, "Version") == version
    assert f"## {version}\n" in (clone / "CHANGELOG.md").read_text()


def test_life_of_the_package(lab, link, machine, package, clone, source_tree):
    def dpkg(*words):
        machine.run("dpkg", "--no-triggers", "--force-unsafe-io", *words)

    def upgrade():
        dpkg("--install", newer)
        assert machine.jobs() == ["restart"]

    newer = next_release(package, lab.folder)
    machine.hide_build_tools(clone, source_tree)
    dpkg("--install", package)
    assert machine.jobs() == ["start"]
    service = Service(lab, machine, "/usr/lib/systemd/system/weir.service")
    footprint = upgrade_under_flood(lab, link, service, upgrade)

    # After a crash there is no controller whose stop would detach.
    service.stop(signal.SIGKILL)
    dpkg("--remove", "weir")
    assert machine.jobs() == ["stop", "stop"]
    assert_nothing_is_left(link, footprint)
    assert not service.pins.parent.exists()
    assert service.state.exists() and service.policy_file.exists()

    dpkg("--purge", "weir")
    assert not service.state.parent.exists() and not service.policy_file.parent.exists()


def test_life_of_an_install_from_a_clone(lab, link, machine, clone, source_tree):
    def make(target):
        machine.run("make", "-C", clone, target)

    machine.hide_build_tools(source_tree)
    make("install")
    service = Service(lab, machine, "/usr/local/lib/systemd/system/weir.service")
    footprint = upgrade_under_flood(lab, link, service, lambda: make("install"))

    assert service.stop() == 0
    make("uninstall")
    assert_nothing_is_left(link, footprint)
    assert machine.run("find", lab.folder / "machine/layers/usr", "-path", "*weir*") == ""
    assert service.policy_file.exists()
