"""Tests that run captures through the real BPF program with `weir replay`."""
