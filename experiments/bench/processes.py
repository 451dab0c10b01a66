"""Whole processes, with their peak memory."""

import os
import subprocess
import sys
from typing import NamedTuple

import psutil


class Finished(NamedTuple):
    """What a process printed, and its peak resident memory."""

    output: str
    peak_bytes: int


def python(*arguments: object, **environment: str) -> Finished:
    """Run Python to a successful end. Memory is polled: the system's record starts from ours."""
    command, peak = [sys.executable, *map(str, arguments)], 0
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with psutil.Popen(command, text=True, env=os.environ | environment, **pipes) as process:
        while True:
            peak = max(peak, process.memory_info().rss)
            try:
                output, errors = process.communicate(timeout=0.02)
                break
            except (subprocess.TimeoutExpired, psutil.TimeoutExpired):
                continue
    if process.returncode:
        raise RuntimeError(f"{command} failed: {errors}")
    return Finished(output, peak)
