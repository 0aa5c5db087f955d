"""Debian's fail2ban and CrowdSec, each on a host of its own that has only loopback."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from .peers import connects
from .wait import wait_for

PACKAGING = Path(__file__).resolve().parents[3] / "packaging"
HOOK = PACKAGING / "crowdsec-hook"


def unpacked(package):
    folder = Path("/var/cache/weir-tests", package)
    if not folder.exists():
        pytest.skip(f"Debian's {package} is not in {folder.parent}; scripts/test unpacks it")
    return folder


class Program:
    def __init__(self, lab, name, **environment):
        self.lab, self.host, self.folder = lab, lab.host(), lab.folder / name
        self.environment = {"PATH": os.environ["PATH"], **environment}
        self.folder.mkdir()
        self.log_file = self.folder / "output"
        self.log_file.touch()
        lab.callback(lambda: print(self.log_file.read_text()[-5000:]))

    def spawn(self, *words):
        with open(self.log_file, "a") as log:
            process = self.lab.enter_context(subprocess.Popen(
                self.host.command(*words), stdin=subprocess.DEVNULL, stdout=log, stderr=log,
                env=self.environment, cwd=self.folder))
        self.lab.callback(process.kill)
        return process

    def run(self, *words):
        done = subprocess.run(self.host.command(*words), capture_output=True, text=True,
                              timeout=120, env=self.environment, cwd=self.folder)
        assert done.returncode == 0, f"{words}: {done.stdout}{done.stderr}"
        return done.stdout

    def logged(self, text):
        return self.log_file.read_text().count(text)


class Fail2ban(Program):
    """Debian's configuration with weir's action, and the text `jails` in place of its jail."""

    def __init__(self, lab, weir, jails):
        self.root = unpacked("fail2ban")
        super().__init__(lab, "fail2ban", PYTHONPATH=f"{self.root}/usr/lib/python3/dist-packages")
        self.config = self.folder / "etc"
        shutil.copytree(self.root / "etc/fail2ban", self.config,
                        ignore=shutil.ignore_patterns("defaults-debian.conf"))
        action = (PACKAGING / "fail2ban.conf.in").read_text()
        self.write("action.d/weir.conf", action.replace("@BINDIR@", str(weir.binary.parent)))
        self.write("jail.d/test.conf",
                   jails.replace("banaction = weir", f"banaction = weir[instance={weir.instance}]"))
        # The socket's path is relative, since a test's folder may be too long for one.
        self.write("fail2ban.local", "[DEFAULT]\nlogtarget = STDOUT\nsocket = ./socket\n"
                   f"pidfile = {self.folder}/pid\ndbfile = {self.folder}/database\n")

    def write(self, name, text):
        (self.config / name).write_text(text)

    def start(self):
        before = self.logged("Server ready")
        self.process = self.spawn("/usr/bin/python3", "-u", self.root / "usr/bin/fail2ban-server",
                                  "-c", self.config, "-xf", "start")
        wait_for(lambda: self.logged("Server ready") > before, "fail2ban to start", timeout_s=30)

    def client(self, *words):
        return self.run(self.root / "usr/bin/fail2ban-client", "-c", self.config, *words)


class CrowdSec(Program):
    """The local API alone: no log reader, no online API and no hub."""

    KEY = "0123456789abcdef"

    def __init__(self, lab, weir):
        self.programs = unpacked("crowdsec") / "usr/bin"
        self.bouncer = unpacked("crowdsec-custom-bouncer") / "usr/bin/crowdsec-custom-bouncer"
        super().__init__(lab, "crowdsec", WEIR_INSTANCE=weir.instance)
        here = str(self.folder)
        self.write("simulation.yaml", {"simulation": False})
        self.write(".index.json", {})
        self.write("login.yaml", {})
        self.config = self.write("config.yaml", {
            "common": {"log_media": "stdout", "log_level": "warning"},
            "config_paths": {"config_dir": here, "data_dir": here, "hub_dir": here,
                             "simulation_path": f"{here}/simulation.yaml"},
            "db_config": {"type": "sqlite", "db_path": f"{here}/database", "use_wal": True},
            "api": {"client": {"credentials_path": f"{here}/login.yaml"},
                    "server": {"listen_uri": "127.0.0.1:8080", "profiles_path": str(
                        unpacked("crowdsec") / "etc/crowdsec/profiles.yaml")}}})
        self.cscli("machines", "add", "test", "--password", self.KEY, "--file", "login.yaml")
        self.cscli("bouncers", "add", "test", "--key", self.KEY)
        self.spawn(self.programs / "crowdsec", "-c", self.config, "-no-cs")
        wait_for(lambda: connects(self.host, ("127.0.0.1", 8080)), "CrowdSec's API", timeout_s=30)

    def write(self, name, content):
        (self.folder / name).write_text(json.dumps(content))
        return self.folder / name

    def cscli(self, *words):
        return self.run(self.programs / "cscli", "-c", self.config, *words)

    def decide(self, *decisions):
        """Each is a dict with a `value`. By default it bans an address for four hours."""
        self.cscli("decisions", "import", "--input", self.write("import.json", decisions))

    def start_bouncer(self, feed=True):
        return self.spawn(self.bouncer, "-c", self.write("bouncer.yaml", {
            "bin_path": str(HOOK), "feed_via_stdin": feed, "total_retries": -1,
            "update_frequency": "300ms", "cache_retention_duration": "100ms", "log_mode": "stdout",
            "log_level": "warning", "api_url": "http://127.0.0.1:8080/", "api_key": self.KEY}))
