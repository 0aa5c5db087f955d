#!/usr/bin/python3 -B
"""Draws the main figures that `make bench` recorded.

usage: draw_performance.py FIGURES.tsv PICTURE.svg
"""
import csv
import pathlib
import sys

from svg import BLUE, BOLD, GREY, SMALL, TO_THE_LEFT, document, text

FORMAT = "weir figures 1"
LIMITERS = ["no limiter", "nftables", "hashlimit", "weir", "weir at tc"]
WIDTH, LEFT, BAR_PITCH = 880, 104, 17
# For the words after the longest bar.
LABEL_WIDTH = 120


class Figures:
    """Of a figure that was measured again, the last counts."""

    def __init__(self, path):
        with open(path, newline="") as file:
            if file.readline().strip() != FORMAT:
                sys.exit(f'{path}: the first line is not "{FORMAT}"; run make bench')
            self.values = {(line["row"], line["what"], line["subject"], line["unit"]): line["value"]
                           for line in csv.DictReader(file, delimiter="\t")}
        self.path = path

    def get(self, *key):
        if key not in self.values:
            sys.exit(f"{self.path}: a row is missing; run make bench ONLY='{key[0]}'")
        return float(self.values[key])


def cost_bars(figures, load):
    for cores in "1 core", "2 cores":
        for name, subject in ("LRU", "second"), ("weir", "first"):
            cost_ns = figures.get(f"{load} / LRU", cores, subject, "ns")
            yield f"{name}, {cores}", cost_ns, f"{cost_ns:,.0f}"


def socket_bars(figures, load):
    for name in LIMITERS:
        time_ns = figures.get(f"veth, {load}", "a packet", name, "ns")
        passed = figures.get(f"veth, {load}", "passed", name, "%")
        yield name, time_ns, f"{time_ns:,.0f} ({round(passed, 1):g}% pass)"


def nginx_bars(figures, load):
    for name in LIMITERS:
        rate = figures.get(f"nginx, {load}", "requests", name, "/s")
        slowest_ms = figures.get(f"nginx, {load}", "99th percentile", name, "ms")
        yield name, rate, f"{rate:,.0f} ({slowest_ms:.1f} ms)" if rate else "none served"


PANELS = [
    ("Cost of a packet, in ns", "shorter is better", cost_bars,
     ["one source", "65,536 sources", "spoofed", "spoofed, spent cap"]),
    ("A real packet over veth to a socket, in ns", "with the sender's time; shorter is better",
     socket_bars, ["one source", "65,536 sources", "spoofed"]),
    ("Requests a second of nginx", "and their 99th percentile; longer is better", nginx_bars,
     ["no flood", "SYNs of one source", "spoofed SYNs"]),
]


def bar(x, y, length, name, label):
    colour = BLUE if name.startswith("weir") else GREY
    return [f'<rect x="{x:g}" y="{y - 10}" width="{length:.1f}" height="12" fill="{colour}"/>',
            text(round(x + length + 5, 1), y, label, SMALL)]


def panel(top, title, detail, columns):
    """`columns` has the bars of each load, which share one scale. Returns (parts, bottom)."""
    pitch = (WIDTH - LEFT) // len(columns)
    largest = max(value for bars in columns.values() for _, value, _ in bars)
    parts = [text(4, top + 14, title, BOLD), text(WIDTH - 4, top + 14, detail, SMALL + TO_THE_LEFT),
             f'<path d="M4 {top + 21}H{WIDTH - 4}" stroke="{GREY}" opacity=".3"/>']
    for column, (load, bars) in enumerate(columns.items()):
        x = LEFT + column * pitch
        parts.append(text(x, top + 39, load))
        for line, (name, value, label) in enumerate(bars):
            y = top + 58 + line * BAR_PITCH
            parts += bar(x, y, max(value, 0) / largest * (pitch - LABEL_WIDTH), name, label)
            if column == 0:
                parts.append(text(LEFT - 8, y, name, SMALL + TO_THE_LEFT))
    return parts, y + 10


def picture(figures):
    parts, top = [], 0
    for title, detail, bars_of, loads in PANELS:
        drawn, bottom = panel(top, title, detail,
                              {load: list(bars_of(figures, load)) for load in loads})
        parts += drawn
        top = bottom + 14
    return document("weir beside other limiters", WIDTH, bottom, parts)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__.strip())
    try:
        pathlib.Path(sys.argv[2]).write_text(picture(Figures(sys.argv[1])))
    except OSError as error:
        sys.exit(f"{error.filename}: {error.strerror}")
