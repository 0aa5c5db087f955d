"""Drop-in files, dry runs and changes that can be repeated, as Ansible and its kind need them."""

import signal
import subprocess

import pytest

from lab.probe import NEIGHBOUR, SOURCE, STRANGER, TEN

ALL = [SOURCE, NEIGHBOUR, STRANGER]
WIDE = {**TEN, "burst": 100_000}
INCLUDE = "conf.d/*.yaml"
SSH = "rules:\n  - {name: ssh, proto: tcp, port: 22, rate: 10/min}\n"


@pytest.fixture
def conf_d(tmp_path):
    (tmp_path / "conf.d").mkdir()
    return tmp_path / "conf.d"


def test_reload_follows_drop_ins_and_lists_that_come_change_and_go(weir, probe, conf_d):
    weir.start(WIDE, include=INCLUDE)
    (conf_d / "a.txt").write_text(f"{SOURCE}\n")
    (conf_d / "ssh.yaml").write_text(f"deny-files: '*.txt'\n{SSH}")
    weir.hang_up(lambda: "ssh" in weir.shown(), "the new drop-in")
    assert probe.through(*ALL) == [NEIGHBOUR, STRANGER]
    assert "include" not in weir.json("show")

    weir.command("set", "r", "burst=20")
    (conf_d / "b.txt").write_text(f"{NEIGHBOUR}\n")
    weir.command("reload")
    assert probe.through(*ALL) == [STRANGER]
    (conf_d / "a.txt").unlink()
    weir.command("reload")
    assert probe.through(*ALL) == [SOURCE, STRANGER]
    assert weir.command("reload").stdout == "no change\n"
    assert weir.shown()["r"]["burst"] == 20

    (conf_d / "ssh.yaml").write_text(SSH.replace("10/min", "5/min"))
    assert "rule ssh: rate 10/min -> 5/min" in weir.json("reload")["changes"]
    (conf_d / "ssh.yaml").unlink()
    weir.command("reload")
    assert list(weir.shown()) == ["r"]


def test_each_reading_names_the_row_that_it_skips_as_a_header(weir, conf_d):
    hosts = conf_d / "hosts.txt"
    hosts.write_text(f"gateway\n{SOURCE}\n")
    weir.start(WIDE, **{"deny-files": str(hosts)})
    warning = f'{hosts}:1: "gateway" is taken as a header row'
    assert weir.logged(warning)
    assert warning in weir.command("check", weir.policy_file).stderr
    hosts.write_text(f"mailhost\n{SOURCE}\n")
    weir.command("reload")
    assert weir.logged('"mailhost" is taken as a header row')


def test_start_with_a_broken_drop_in_enforces_the_stored_policy(weir, probe, conf_d):
    (conf_d / "a.txt").write_text(f"{SOURCE}\n")
    (conf_d / "ssh.yaml").write_text(f"deny-files: '*.txt'\n{SSH}")
    weir.start(WIDE, include=INCLUDE)
    shown = weir.command("show").stdout
    (conf_d / "a.txt").unlink()
    (conf_d / "ssh.yaml").write_text(SSH.replace("rate", "rat"))
    assert f"{conf_d}/ssh.yaml:2: unknown key" in weir.command("reload", expect=1).stderr

    weir.reboot(signal.SIGTERM)
    assert weir.command("show").stdout == shown
    assert probe.through(*ALL) == [NEIGHBOUR, STRANGER]
    assert weir.logged("enforcing the last good policy", "ssh.yaml:2")


def test_paths_of_standard_input_start_at_the_working_directory_or_the_base(weir, conf_d):
    weir.start(WIDE)
    (conf_d / "ssh.yaml").write_text(SSH)
    text = weir.write_policy(WIDE, include=INCLUDE).read_text()

    def run(*words, cwd):
        return subprocess.run(weir.argv(*words), input=text, capture_output=True, text=True,
                              timeout=60, cwd=cwd)

    for command in "check", "apply":
        lost = run(command, "-", cwd=conf_d)
        assert lost.returncode == 1 and "give --base" in lost.stderr
        assert "Not a directory" in run(command, "-", "--base", "ssh.yaml", cwd=conf_d).stderr
    assert run("check", "-", "--base", "..", cwd=conf_d).stdout == "valid: 2 rules\n"
    assert "rule ssh" in run("apply", "-", "--base", "..", cwd=conf_d).stdout
    assert run("apply", "-", cwd=conf_d.parent).stdout == "no change\n"


def test_dry_run_tells_what_apply_would_do_and_changes_nothing(weir, probe, tmp_path):
    def stored():
        return {file.name: file.read_bytes() for pattern in ("state.json", "list-*")
                for file in weir.state.glob(pattern)}

    weir.start(WIDE)
    assert weir.command("apply", "--dry-run", weir.policy_file).stdout == "no change\n"
    weir.command("set", "r", "burst=20")
    (tmp_path / "drop.txt").write_text(f"{SOURCE}\n")
    policy = weir.write_policy(WIDE, deny_files="drop.txt")
    before = stored(), weir.json("show")

    assert "would undo the live change" in weir.command("apply", "--dry-run", policy).stdout
    foretold = weir.json("apply", "--dry-run", "--confirm", "1s", policy)
    assert (stored(), weir.json("show")) == before
    assert probe.through(*ALL) == ALL and not weir.logged("apply by")
    assert foretold == {**weir.json("apply", policy), "dry_run": True}
    assert foretold["changes"] and foretold["undone"]


def test_dry_run_meets_the_guards(weir):
    weir.start(WIDE)
    policy = weir.write_policy(WIDE, deny="0.0.0.0/0")
    assert "--force" in weir.command("apply", "--dry-run", policy, expect=1).stderr
    assert weir.json("apply", "--dry-run", "--force", policy)["changes"]
    assert "deny" not in weir.json("show")


def test_add_and_unset_can_be_repeated(weir):
    weir.start(WIDE)
    weir.command("add", "ssh", "port=22", "rate=10/min")
    weir.command("set", "ssh", "unlimited", "--source", SOURCE)
    assert weir.command("add", "ssh", "rate=10/min", "port=22").stdout == "no change\n"
    for other in ["rate=10/min"], ["port=22", "rate=9/min"]:
        assert "already a rule" in weir.command("add", "ssh", *other, expect=1).stderr

    for source in ["--source", SOURCE], []:
        assert weir.json("unset", "ssh", "--if-there", *source)["changes"]
        assert weir.command("unset", "ssh", "--if-there", *source).stdout == "no change\n"
        weir.command("unset", "ssh", *source, expect=1)
    weir.command("undo")
    assert "ssh" in weir.shown()
