"""Running `samefold compare` as a process, and watching it."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import planted
import psutil


def start(*arguments, **environment):
    return psutil.Popen(
        [sys.executable, "-m", "samefold", "compare", *map(str, arguments)],
        cwd=Path(planted.__file__).parent,
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
        # A shell's background job ignores interrupts, and its children would inherit that.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
