"""A machine to install on, and the part of systemd that weir's unit relies on."""

import configparser
import shlex
import signal
import socket
import subprocess
from pathlib import Path

from lab.weir import Weir

# What is written to these folders ends with the namespace, and its weir sees no other instance.
MOUNTS = """
mount -t tmpfs layers "$1/layers"
for top in etc usr var; do
    layer=$1/layers/$top
    mkdir "$layer" "$layer.work"
    mount -t overlay -o "lowerdir=/$top,upperdir=$layer,workdir=$layer.work" overlay "/$top"
done
mount -t tmpfs run /run
mount --bind "$1/bpf" /sys/fs/bpf
rm -rf /etc/weir /var/lib/weir /usr/local/bin/weir /usr/sbin/policy-rc.d /etc/dpkg/dpkg.cfg.d/*
mkdir -p /run/systemd/system
rm -f /usr/bin/systemctl
cp "$1/systemctl" /usr/bin/systemctl
echo ready
read -r _
"""

# Notes what a package's scripts ask for; the test then does it.
SYSTEMCTL = """#!/bin/sh
echo "$*" >> /run/systemctl.log
case "$*" in *is-enabled*) echo enabled; esac
"""


class Machine:
    """A test host with a mount namespace of its own. It is a host to lab.weir.Weir."""

    def __init__(self, lab, host):
        folder = lab.folder / "machine"
        self.bpffs = folder / "bpf"
        self.bpffs.mkdir(parents=True)
        (folder / "layers").mkdir()
        (folder / "systemctl").write_text(SYSTEMCTL)
        (folder / "systemctl").chmod(0o755)
        subprocess.run(["mount", "-t", "bpf", "bpf", self.bpffs], check=True)
        lab.callback(subprocess.run, ["umount", self.bpffs], check=True)
        self.holder = lab.enter_context(subprocess.Popen(
            host.command("unshare", "--mount", "--propagation=private", "sh", "-ec", MOUNTS, "sh",
                         folder), stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        assert self.holder.stdout.readline() == b"ready\n"

    def command(self, *words):
        return ["nsenter", f"--target={self.holder.pid}", "--mount", "--net", *map(str, words)]

    def run(self, *words):
        done = subprocess.run(self.command(*words), capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, f"{words}: {done.stdout}{done.stderr}"
        return done.stdout

    def path(self, name):
        return Path(f"/proc/{self.holder.pid}/root{name}")

    def hide_build_tools(self, *folders):
        self.run("sh", "-c", "rm -f /usr/bin/cc /usr/bin/*gcc* /usr/bin/clang* /usr/*bin/bpftool")
        for folder in "/usr/include", "/usr/src", *folders:
            self.run("mount", "-t", "tmpfs", "hidden", folder)

    def jobs(self):
        """The starts, stops and restarts that were asked for since the last call."""
        log = self.path("/run/systemctl.log")
        words = log.read_text().split()
        log.unlink()
        return [word for word in words if word in ("start", "stop", "restart", "try-restart")]


class Service(Weir):
    """Runs an installed unit: its commands, signals, capabilities and read-only folders."""

    def __init__(self, lab, machine, unit_file):
        unit = configparser.ConfigParser(interpolation=None)
        unit.read_string(machine.path(unit_file).read_text())
        self.unit = unit["Service"]
        super().__init__(self.unit["ExecStart"].split()[0], machine, "default", lab.folder)
        self.policy_file = machine.path(self.unit["ExecStart"].split()[-1])
        self.socket, self.state = machine.path(self.socket), machine.path(self.state)
        self.pins = machine.bpffs / "weir/default"
        self.notices = lab.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
        self.notices.bind(str(machine.path("/run/notify")))
        self.notices.settimeout(30)
        lab.callback(self.close)

    def confined(self, key):
        """The argv of one of the unit's commands."""
        capabilities = "".join(",+" + name.removeprefix("CAP_").lower()
                               for name in self.unit["CapabilityBoundingSet"].split())
        writable = [f"/run/{self.unit['RuntimeDirectory']}", self.unit["ReadWritePaths"],
                    f"/var/lib/{self.unit['StateDirectory']}"]
        if self.unit[key].startswith("+"):
            return self.host.command(*shlex.split(self.unit[key][1:]))
        script = [f"mkdir -p {path}; mount --bind {path} {path}" for path in writable]
        script += [f"mount -o remount,bind,ro {path}"
                   for path in ("/", "/etc", "/usr", "/var", "/run", "/sys")]
        return self.host.command(
            "unshare", "--mount", "sh", "-ec", "\n".join([*script, 'exec "$@"']), "sh",
            "setpriv", "--no-new-privs", "--inh-caps=-all", f"--bounding-set=-all{capabilities}",
            *shlex.split(self.unit[key]))

    def hear(self, start):
        """Waits for a notice that starts so. Returns all that came, with that one last."""
        heard = []
        while not heard or not heard[-1].startswith(start):
            heard += self.notices.recv(4096).decode().splitlines()
        return heard

    def launch(self):
        environment = {**self.environment, "NOTIFY_SOCKET": "/run/notify",
                       "WEIR_UNIT": "weir.service",
                       "WATCHDOG_USEC": "4000000"}
        with open(self.log_file, "a") as log:
            self.process = subprocess.Popen(self.confined("ExecStart"), stdin=subprocess.DEVNULL,
                                            stderr=log, env=environment)

    def start_unit(self):
        """Returns the status that it had when it was ready."""
        self.launch()
        return [line for line in self.hear("READY=1") if line.startswith("STATUS=")][-1]

    def reload_unit(self):
        return subprocess.run(self.confined("ExecReload"), capture_output=True, text=True,
                              timeout=60)

    def restart_unit(self):
        assert "ExecStop" not in self.unit and "ExecStopPost" not in self.unit
        assert self.stop(signal.Signals[self.unit["RestartKillSignal"]]) == 0
        return self.start_unit()
