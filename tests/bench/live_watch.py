"""What `top` and `monitor` cost the controller under flood."""

import subprocess

from lab.flood import SPOOFED
from lab.terminal import Terminal
from live_operation import LIMIT, UNPACED, start, usage


def watched(lab):
    link, weir = start(lab, LIMIT, {"name": "total", "per": "total", **LIMIT})
    with lab.flooding(link, rate=UNPACED, **SPOOFED):
        yield "spoofed flood, nobody watching", usage(weir.process.pid)
        Terminal(lab, weir.argv("top")).shows("udp 9")
        with subprocess.Popen(weir.argv("monitor", "--pcap", lab.folder / "drops.pcap", "--for=1m"),
                              stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as monitor:
            assert b"showing" in monitor.stderr.readline()
            figure = usage(weir.process.pid)
            monitor.terminate()
        yield "spoofed flood, top and monitor --pcap open", figure


ROWS = {"watched controller": watched}
