"""A Debian with systemd under QEMU, and the test host at the other end of its cables.

| in the server  | is                           | its address                  |
| admin          | virtio-net, for SSH          | 198.18.10.1                  |
| virt           | virtio-net with two queues   | 198.18.11.1 by DHCP, and an MTU of 9000 |
| plain0, plain1 | e1000, which has no XDP      | 198.18.12.1 on bond0, 198.18.13.1 on its VLAN 7 |
"""

import itertools
import json
import subprocess

from lab.packets import UDP, ether, ip, udp
from lab.peers import send_frames
from lab.wait import wait_for

NICS = {"admin": "virtio-net-pci", "virt": "virtio-net-pci,mq=on,vectors=6", "plain0": "e1000",
        "plain1": "e1000"}
MACS = {name: f"02:00:00:00:01:0{number}" for number, name in enumerate([*NICS, "bond0"])}
ADMIN = "198.18.10.2"

NETWORK = {
    **{f"10-{name}.link": f"[Match]\nPermanentMACAddress={MACS[name]}\n[Link]\nName={name}\n"
       for name in NICS},
    "admin.network": "[Match]\nName=admin\n[Network]\nAddress=198.18.10.1/24\n",
    "virt.network": "[Match]\nName=virt\n[Network]\nDHCP=ipv4\n[DHCPv4]\nUseMTU=yes\n",
    "plain.network": "[Match]\nName=plain*\n[Network]\nBond=bond0\n",
    "bond0.netdev": f"[NetDev]\nName=bond0\nKind=bond\nMACAddress={MACS['bond0']}\n"
                    "[Bond]\nMode=balance-xor\n",
    "bond0.network": "[Match]\nName=bond0\n[Network]\nAddress=198.18.12.1/24\nVLAN=vlan7\n",
    "vlan7.netdev": "[NetDev]\nName=vlan7\nKind=vlan\n[VLAN]\nId=7\n",
    "vlan7.network": "[Match]\nName=vlan7\n[Network]\nAddress=198.18.13.1/24\n",
}

# Each way in: its tap, the MAC and the network of the server there, and VLAN tags.
WAYS = {"virt": ("virt", MACS["virt"], "198.18.11", ()),
        "plain0": ("plain0", MACS["bond0"], "198.18.12", ()),
        "plain1": ("plain1", MACS["bond0"], "198.18.12", ()),
        "vlan7": ("plain1", MACS["bond0"], "198.18.13", (7,))}

BOOT_S = 300


def make_disk(root, folder):
    for name, text in NETWORK.items():
        (root / "etc/systemd/network" / name).write_text(text)
    (root / "root/.ssh").mkdir(exist_ok=True)
    (root / "root/.ssh/authorized_keys").write_text((folder / "key.pub").read_text())
    subprocess.run(["systemctl", "--quiet", f"--root={root}", "enable", "systemd-networkd"],
                   check=True)
    subprocess.run(["mkfs.ext4", "-q", "-d", root, folder / "disk", "3G"], check=True)


class Server:
    """Boots at once. What it writes to its disk lasts until the test ends."""

    def __init__(self, lab, root, folder, kernel, packages):
        self.lab, self.kernel, self.packages = lab, kernel, packages
        self.client = lab.host()
        self.sources = itertools.count(100)
        self.ssh = self.client.command(
            "ssh", "-q", "-F", "none", "-i", folder / "key", "-oBatchMode=yes",
            "-oConnectTimeout=10",
            "-oStrictHostKeyChecking=no", "-oUserKnownHostsFile=/dev/null", "root@198.18.10.1")
        image = next(root.glob(f"boot/vmlinuz-{kernel}.*"))
        devices = [word for name, model in NICS.items() for word in (
            "-netdev", f"tap,id={name},ifname={name},script=no,downscript=no"
            + ",queues=2" * ("mq" in model),
            "-device", f"{model},netdev={name},mac={MACS[name]},romfile=")]
        qemu = lab.enter_context(subprocess.Popen(self.client.command(
            "qemu-system-x86_64", "-nodefaults", "-display", "none", "-smp", 2, "-m", "2G",
            "-kernel", image, "-initrd", str(image).replace("vmlinuz", "initrd.img"),
            "-append", "root=/dev/vda rw console=ttyS0 mitigations=off cryptomgr.notests",
            "-drive", f"file={folder}/disk,format=raw,if=virtio,snapshot=on",
            "-serial", f"file:{lab.folder}/console", *devices), stdin=subprocess.DEVNULL))
        lab.callback(qemu.terminate)
        wait_for(lambda: "plain1" in self.client.run("ip link"), "QEMU's taps")
        self.client.ip(*(f"link set {name} mtu 9000 up" for name in NICS),
                       f"address add {ADMIN}/24 dev admin", "address add 198.18.11.2/24 dev virt")
        self.wait_for_boot()

    def attempt(self, script, stdin=b""):
        done = subprocess.run([*self.ssh, script], input=stdin, capture_output=True, timeout=BOOT_S)
        done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
        return done

    def run(self, script, stdin=b""):
        done = self.attempt(f"set -e; {script}", stdin)
        assert done.returncode == 0, f"{script}: {done.stdout}{done.stderr}{self.journal()}"
        return done.stdout

    def journal(self, unit="weir*"):
        return self.attempt(f"journalctl --boot --output=short-monotonic --unit='{unit}'").stdout

    def wait_for_boot(self, other_than=""):
        def new_boot():
            boot_id = self.attempt("cat /proc/sys/kernel/random/boot_id").stdout
            return boot_id != other_than and boot_id

        self.boot_id = wait_for(new_boot, "SSH", BOOT_S)
        wait_for(lambda: "198.18.13.1" in self.run("ip address show up"), "the VLAN", BOOT_S)

    def reboot(self):
        self.attempt("systemctl reboot")
        self.wait_for_boot(self.boot_id)

    def serve_dhcp(self):
        """Waits until the server has its lease, and with it jumbo frames."""
        dnsmasq = self.lab.enter_context(subprocess.Popen(self.client.command(
            "dnsmasq", "--keep-in-foreground", "--conf-file=/dev/null", "--port=0", "--pid-file=",
            "--leasefile-ro", "--no-ping", "--interface=virt", "--dhcp-option=option:mtu,9000",
            "--dhcp-range=198.18.11.0,static", f"--dhcp-host={MACS['virt']},198.18.11.1")))
        self.lab.callback(dnsmasq.terminate)
        self.run("networkctl reconfigure virt")
        self.wait_for_lease()

    def wait_for_lease(self):
        def has_lease():
            shown = self.run("ip address show virt")
            return "198.18.11.1/" in shown and "mtu 9000" in shown

        wait_for(has_lease, "the lease", BOOT_S)

    def install(self, name):
        self.run("cat > weir.deb; dpkg --force-confold --install weir.deb",
                 self.packages[name].read_bytes())

    def write_policy(self, name="weir", **policy):
        self.run(f"cat > /etc/weir/{name}.yaml", json.dumps(policy).encode())

    def status(self):
        return json.loads(self.run("weir status --json"))

    def hooks(self):
        return {each["name"]: each["mode"] for each in self.status()["interfaces"]}

    def unheard(self):
        """How many datagrams have come for ports with no socket."""
        return int(self.run("nstat --ignore --zeros UdpNoPorts").split()[-2])

    def passed(self, way, size=10, source=None):
        """How many of 30 datagrams from a new source reach the stack. A last one marks the end."""
        self.device, mac, network, vlans = WAYS[way]
        source = source or f"{network}.{next(self.sources)}"
        frames = [ether(ip(sender, f"{network}.1", UDP, udp(4000, port, bytes(size))), vlans,
                        dst=mac)
                  for sender, port in [(source, 9)] * 30 + [(f"{network}.99", 10)]]
        before = self.unheard()
        send_frames(self, frames)
        wait_for(lambda: self.unheard() > before, "the last datagram", 60)
        return self.unheard() - before - 1
