"""Completion: what the program offers, and what real shells make of it."""

import os
import pty
import select
import subprocess

import pytest

from lab.probe import TEN

SHELLS = {
    "bash": (["bash", "--norc"], "source /usr/share/bash-completion/bash_completion"),
    "zsh": (["zsh", "-f"], "autoload compinit; compinit -u -D"),
}

TYPED = {
    "weir unal\t": "unallow",
    "weir ban x --forc\t": "ban x --force",
    "weir set w\tbur\t5": "set web burst=5",
    "weir add x algorithm=lea\t": "add x algorithm=leaky-bucket",
    "weir add x exempt=replies,kn\t": "add x exempt=replies,known",
    "weir add x port=t\t22": "add x port=tcp/22",
    "weir check /etc/weir/w\t": "check /etc/weir/weir.yaml",
    "weir add x from-files=/etc/weir/w\t": "add x from-files=/etc/weir/weir.yaml",
}


@pytest.mark.parametrize("line, offered", [
    ("un", "unset undo unban unallow"),
    ("_", ""),
    ("help che", "check"),
    ("--instance x sta", "status"),
    ("nonsense ", ""),
    ("show --", "--instance --json --help --version"),
    ("status --f", "--fleet"),
    ("status ", ""),
    ("ban --fo", "--for --force"),
    ("ban --for ", ""),
    ("run -c ", ":files"),
    ("run --config=", ":files"),
    ("replay -c x ", ":files"),
    ("run lo", "lo"),
    ("run lo mode=n", "native"),
    ("add r mode", ""),
    ("add r ipv", "ipv4-prefix= ipv6-prefix="),
    ("set --confirm 1m r syn=", "true false"),
    ("add r proto=tcp,ud", "tcp,udp tcp,udplite"),
    ("add r tcp-", "tcp-flags= tcp-window="),
    ("add r tcp-flags=ack,no-s", "ack,no-syn"),
    ("add r except-proto=v", "vrrp"),
    ("add r except-port=", "tcp/ udp/"),
    ("explain --tcp-flags sy", "syn"),
    ("add r icmp-type=echo", "echo-request echo-reply"),
    ("--instance ../x set ", ""),
])
def test_candidates(weir_binary, line, offered):
    output = subprocess.check_output([weir_binary, "_complete", *line.split(" ")], text=True)
    assert [row.split("\t")[0] for row in output.splitlines()] == offered.split()


def read_until(terminal, end):
    text = ""
    while end not in text:
        assert select.select([terminal], [], [], 20)[0], text
        text += os.read(terminal, 4096).decode()
    return text


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_in_a_shell(lab, machine, service, shell):
    argv, setup = SHELLS[shell]
    service.write_policy({**TEN, "name": "web"})
    service.start_unit()
    ours, theirs = pty.openpty()
    lab.callback(os.close, ours)
    process = lab.enter_context(subprocess.Popen(
        machine.command("setsid", "--ctty", *argv), stdin=theirs, stdout=theirs, stderr=theirs,
        env={"PATH": "/usr/local/bin:/usr/bin", "TERM": "dumb", "HISTFILE": "", "PS1": "ready>"}))
    lab.callback(process.kill)
    os.close(theirs)

    read_until(ours, "ready>")
    os.write(ours, f"{setup}; bindkey -e; say() {{ shift; echo \"[$*]\"$((6*7)); }}\n".encode())
    for keys, words in TYPED.items():
        # Ctrl-A goes to the start of the line, to print it rather than run it.
        os.write(ours, f"{keys}\x01say \n".encode())
        assert f"[{words}]42" in read_until(ours, "]42")
