"""The guards against shutting oneself out, for deny files that are tied to an interface."""

import pytest

from lab.probe import SOURCE, SOURCE6, TEN


@pytest.mark.parametrize("entry, peer, on_eth0, on_eth1", [
    ("198.18.0.0/24", None, "a whole subnet", None),
    ("2001:db8:1::/48", None, None, "a whole subnet"),
    ("0.0.0.0/0", None, "all of IPv4", "all of IPv4"),
    ("198.18.1.2", "198.18.1.2", None, "your own SSH session"),
    ("2001:db8::2", "2001:db8::2", "your own SSH session", None),
])
def test_tied_file_is_guarded_on_its_own_interface_only(
        lab, link, weir, tmp_path, entry, peer, on_eth0, on_eth1):
    lab.link(server=link.server, number=1)
    (tmp_path / "drop").write_text(f"{entry}\n")
    weir.start(TEN, interfaces=["eth*"])
    if peer:
        weir.environment["SSH_CONNECTION"] = f"{peer} 50000 198.18.0.1 22"
    for device, refusal in ("eth0", on_eth0), ("eth1", on_eth1):
        policy = weir.write_policy(
            TEN, interfaces=["eth*"], deny_files=[{"file": "drop", "interface": device}])
        done = weir.command("apply", policy, expect=1 if refusal else 0)
        assert (refusal or "") in done.stderr


def test_set_reads_a_rules_list_from_the_working_directory(weir, probe, tmp_path, monkeypatch):
    (tmp_path / "spared").write_text(f"{SOURCE}\n")
    weir.start(TEN)
    monkeypatch.chdir(tmp_path)
    weir.command("set", "r", "except-files=spared")
    assert [probe.passed(source) for source in (SOURCE, SOURCE6)] == [50, 10]
