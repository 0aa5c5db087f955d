"""What a soak did and saw, and when, in seconds on the monotonic clock."""

import logging
import time

SAMPLE = "sample"


def start(path):
    logging.basicConfig(filename=path, level=logging.INFO, format="%(message)s")


def note(*words):
    logging.info("%.3f %s", time.monotonic(), " ".join(map(str, words)))


def last_events(path, count):
    lines = path.read_text().splitlines()
    return "\n".join([line for line in lines if f" {SAMPLE} " not in line][-count:])
