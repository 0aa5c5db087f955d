#!/usr/bin/python3 -B
"""Draws what each algorithm makes of one input, by `weir replay`. Needs root, as replay does.

usage: draw_algorithms.py WEIR PICTURE.svg
"""
import json
import pathlib
import struct
import subprocess
import sys
import tempfile

from svg import BLUE, BOLD, GREY, ORANGE, SMALL, TO_THE_LEFT, document, text

START_SECONDS = 1_700_000_000
SECONDS = 6

# Ten packets just before a second's edge, ten just after it, and then three times the rate.
ARRIVALS = [0.81 + i * 0.02 for i in range(20)] + [2.71 + i / 30 for i in range(81)]

RULES = [
    ("token-bucket", {"rate": "10/s"}),
    ("token-bucket", {"rate": "10/s", "warm-up": "2s"}),
    ("fixed-window", {"rate": "10/s"}),
    ("sliding-window", {"rate": "10/s", "slots": 4}),
    ("sliding-log", {"rate": "10/s"}),
    ("leaky-bucket", {"rate": "10/s", "max-delay": "500ms"}),
    ("connections", {"limit": 10}),
]

LEFT, SECOND_WIDTH, ROW_HEIGHT, TOP = 190, 95, 42, 24
RIGHT = LEFT + SECONDS * SECOND_WIDTH


def syn_frame(source_port):
    ip = struct.pack("!BBHIBBH8B", 0x45, 0, 40, 0, 64, 6, 0, 192, 0, 2, 1, 198, 51, 100, 1)
    tcp = struct.pack("!HHIIBBHI", source_port, 80, 1, 0, 0x50, 0x02, 65535, 0)
    return bytes(12) + b"\x08\x00" + ip + tcp


def capture():
    data = struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1)
    for number, time in enumerate(ARRIVALS):
        seconds, microseconds = divmod(round(time * 1e6), 10**6)
        frame = syn_frame(40000 + number)
        data += struct.pack("<IIII", START_SECONDS + seconds, microseconds, len(frame), len(frame))
        data += frame
    return data


def replay(weir, rule):
    """Returns the times at which packets leave, and those at which packets are dropped."""
    with tempfile.TemporaryDirectory() as folder:
        policy, pcap = pathlib.Path(folder, "policy.json"), pathlib.Path(folder, "input.pcap")
        policy.write_text(json.dumps({"rules": [{"name": "drawn", **rule}]}))
        pcap.write_bytes(capture())
        run = subprocess.run([weir, "replay", "-c", policy, pcap, "--verdicts", "--json"],
                             stdout=subprocess.PIPE)
    if run.returncode:
        sys.exit(run.returncode)
    report = json.loads(run.stdout)
    delays = {effect["packet"]: effect["delay_ns"] / 1e9 for effect in report["effects"]}
    times = {"pass": [], "drop": []}
    for number, (time, verdict) in enumerate(zip(ARRIVALS, report["verdicts"]), 1):
        times[verdict].append(time + delays.get(number, 0))
    return times["pass"], times["drop"]


def x_of(time):
    return round(LEFT + time * SECOND_WIDTH, 1)


def ticks(times, y, height, style):
    path = "".join(f"M{x_of(time):g} {y}v{height}" for time in times)
    return f'<path d="{path}" {style}/>'


def row(index, title, detail, passed, dropped, colour):
    y = TOP + index * ROW_HEIGHT + 24
    return [
        text(4, y - 8, title, BOLD),
        text(4, y + 6, detail, SMALL),
        ticks(passed, y, -18, f'stroke="{colour}" stroke-width="1.3"'),
        ticks(dropped, y + 2, 5, f'stroke="{ORANGE}"'),
        text(RIGHT + 46, y - 4, len(passed), TO_THE_LEFT),
    ]


def picture(weir):
    bottom = TOP + (len(RULES) + 1) * ROW_HEIGHT
    parts = [
        ticks(range(SECONDS + 1), TOP - 4, bottom - TOP, f'stroke="{GREY}" opacity=".3"'),
        text(LEFT, 12, "passed, when it leaves", f' fill="{BLUE}"'),
        text(LEFT + 170, 12, "dropped", f' fill="{ORANGE}"'),
        text(RIGHT + 46, 12, "packets", TO_THE_LEFT),
    ]
    parts += [text(x_of(time), bottom + 14, f"{time} s", ' text-anchor="middle"')
              for time in range(SECONDS + 1)]
    parts += row(0, "input", "SYNs from one source", ARRIVALS, [], GREY)
    for index, (algorithm, keys) in enumerate(RULES, 1):
        detail = ", ".join(value if key == "rate" else f"{key}: {value}"
                           for key, value in keys.items())
        parts += row(index, algorithm, detail, *replay(weir, {"algorithm": algorithm, **keys}),
                     BLUE)
    return document("What each algorithm passes of one input", RIGHT + 50, bottom + 24, parts)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__.strip())
    pathlib.Path(sys.argv[2]).write_text(picture(sys.argv[1]))
