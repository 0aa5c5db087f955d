"""What needs no privilege: help, version, usage errors, check, and installing."""

import json
import re
import subprocess

import pytest

COMMANDS = ["run", "check", "status", "show", "replay", "detach", "add", "set", "unset", "apply",
            "confirm", "undo", "ban", "unban", "bans", "allow", "unallow", "pause", "resume"]
GOOD = "interfaces: [eth0]\nrules:\n  - {name: ssh, proto: tcp, port: 22, rate: 10/min}\n"


def test_help_lists_every_command(as_nobody):
    done = as_nobody("--help")
    assert (done.returncode, done.stderr) == (0, "")
    assert set(COMMANDS) <= set(done.stdout.split())


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_help(as_nobody, command):
    done = as_nobody(command, "--help")
    assert (done.returncode, done.stderr) == (0, "")
    assert command in done.stdout


def test_version(as_nobody):
    done = as_nobody("--version")
    assert done.returncode == 0
    assert re.match(r"weir \d+\.\d+\.\d+", done.stdout)


@pytest.mark.parametrize("words, named", [
    ([], "weir"),
    (["stauts"], "stauts"),
    (["--frobnicate", "status"], "--frobnicate"),
    (["status", "--frobnicate"], "--frobnicate"),
    (["status", "-vv"], "unknown option -v\n"),
    (["status", "--jsno=secret"], "unknown option --jsno; did you mean --json?"),
    (["status", "--json=1"], "--json takes no value"),
    (["run", "-c", "a.yaml", "-c", "b.yaml"], "--config is given twice"),
    (["check", "a.yaml", "-c", "b.yaml"], "one file"),
    (["status", "surplus"], "status"),
    (["check", "a.yaml", "b.yaml"], "check"),
    (["set"], "set"),
    (["ban"], "ban"),
    (["apply"], "apply"),
    (["pause"], "--for"),
    (["run", "-c"], "-c"),
    (["--instance"], "--instance"),
    (["--instance", "../up", "status"], "instance"),
    (["--instance", "", "status"], "instance"),
])
def test_bad_usage_exits_2(as_nobody, words, named):
    done = as_nobody(*words)
    assert (done.returncode, done.stdout) == (2, "")
    assert named in done.stderr


def test_check_accepts_a_good_policy(as_nobody, public_folder):
    (public_folder / "weir.yaml").write_text(GOOD)
    done = as_nobody("check", "weir.yaml")
    assert (done.returncode, done.stderr) == (0, "")
    done = as_nobody("check", "weir.yaml", "--json")
    assert done.returncode == 0 and isinstance(json.loads(done.stdout), dict)


@pytest.mark.parametrize("name", ["-", "/dev/stdin", "/proc/self/fd/0"])
def test_paths_of_a_piped_policy_start_where_the_caller_is(weir_binary, tmp_path, name):
    (tmp_path / "drop.txt").write_text("192.0.2.1\n")
    report = subprocess.check_output([weir_binary, "check", name, "--json"], cwd=tmp_path,
                                     input=b"deny-files: drop.txt")
    assert json.loads(report)["lists"][0]["paths"] == [str(tmp_path / "drop.txt")]


@pytest.mark.parametrize("text, parts", [
    ('// exported\n{\n "rules": []\n}\n', ['comments start with "#"']),
    (GOOD + "  - {name: web, rate: 5/s, brust: 5}\n", ["weir.yaml:4", "brust", "burst"]),
    (GOOD + "  - {name: web, rate: 5mbps}\n", ["weir.yaml:4", "mbit", "MB/s"]),
    (GOOD + "interfaces: [eth1]\n", ["weir.yaml:4", "interfaces"]),
    (None, ["weir.yaml", "No such file"]),
])
def test_check_gives_the_place_and_the_cause(as_nobody, public_folder, text, parts):
    if text:
        (public_folder / "weir.yaml").write_text(text)
    done = as_nobody("check", "weir.yaml")
    assert (done.returncode, done.stdout) == (1, "")
    assert all(part in done.stderr for part in parts), done.stderr


@pytest.mark.parametrize("settings, prefix", [([], "usr/local"), (["PREFIX=/opt/w"], "opt/w")])
def test_install_honours_prefix_and_destdir(source_tree, build, tmp_path, settings, prefix):
    def make(target):
        # --old-file: install what was built, and never rebuild it as root.
        subprocess.run(["make", "-C", source_tree, f"BUILD={build}", f"--old-file={build}/weir",
                        f"DESTDIR={tmp_path}", *settings, target], check=True)
        return [path for path in tmp_path.rglob("*") if path.is_file()]

    installed = make("install")
    action = tmp_path / "etc/fail2ban/action.d/weir.conf"
    assert {path for path in installed if not path.is_relative_to(tmp_path / prefix)} == {
        tmp_path / "etc/weir/weir.yaml", action}
    assert f'"/{prefix}/bin/weir"' in action.read_text()
    assert (tmp_path / prefix / "libexec/weir/crowdsec-hook").stat().st_mode & 0o111
    assert tmp_path / prefix / "share/doc/weir/README.md" in installed
    assert subprocess.check_output([tmp_path / prefix / "bin/weir", "--version"])[:5] == b"weir "
    subprocess.run([build / "weir", "check", tmp_path / "etc/weir/weir.yaml"], check=True)
    assert make("uninstall") == []
    assert not (tmp_path / "etc/weir").exists()
