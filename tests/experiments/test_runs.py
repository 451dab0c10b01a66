import errno
import json
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import planted
import psutil
import pytest
from helpers import needs

import samefold as sf

pytestmark = pytest.mark.slow

MODELS = ["native.latent_class:k=3", "native.hill_climb", "planted:Slow"]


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


def test_each_kind_of_failure_costs_only_its_own_row(data):
    models = [
        planted.Raises(),
        planted.Hangs(),
        planted.Segfaults(),
        planted.EatsMemory(),
        planted.Slow(),
    ]
    table = sf.compare(data, models, folds=2, timeout=8, memory_limit=1).table
    assert table["status"].tolist() == ["ok", "failed", "timeout", "crashed", "out of memory"]
    assert "no luck" in table.loc["Raises", "note"]
    assert "SIGSEGV" in table.loc["Segfaults", "note"]


def test_workers_and_model_order_change_nothing(data):
    expected = sf.compare(data, MODELS, workers=0).rows
    assert sf.compare(data, MODELS, workers=1).rows.equals(expected)
    assert sf.compare(data, MODELS[::-1], workers=2).rows[expected.columns].equals(expected)


def test_a_stored_run_resumes_grows_and_refuses_other_data(data, tmp_path):
    log, out = tmp_path / "log", tmp_path / "run"
    slow = planted.Slow(seconds=0, log=str(log))
    first = sf.compare(data, {"slow": slow}, out=out, workers=0)
    second = sf.compare(data, {"slow": slow, "tree": "native.chow_liu"}, out=out, workers=0)
    assert len(log.read_text().split()) == 5
    assert sf.load(out).table.equals(second.table)
    assert second.rows["slow"].equals(first.rows["slow"])
    manifest = json.loads((out / "manifest.json").read_text())
    assert manifest["models"]["tree"]["settings"] == {"alpha": 1.0}
    before = {path: path.read_bytes() for path in out.iterdir()}
    for rows, models, options, message in [
        (data.take(np.arange(299)), MODELS, {}, "other data"),
        (data, MODELS, {"folds": 4}, "other folds"),
        (data, {"slow": planted.Slow(alpha=2)}, {}, "other settings"),
    ]:
        with pytest.raises(sf.InputError, match=message):
            sf.compare(rows, models, out=out, **options)
    assert {path: path.read_bytes() for path in out.iterdir()} == before
    with pytest.raises(sf.InputError, match="holds other files"):
        sf.compare(data, MODELS, out=tmp_path)


def test_a_full_disk_leaves_earlier_results_readable(data, tmp_path, monkeypatch):
    expected, real, calls = sf.compare(data, MODELS[:1], out=tmp_path).rows, os.fsync, []

    def fills_up(descriptor):
        calls.append(real(descriptor))
        if len(calls) > 3:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", fills_up)
    with pytest.raises(sf.InputError, match="No space left"):
        sf.compare(data, MODELS[:2], out=tmp_path)
    assert sf.load(tmp_path).table["status"].tolist() == ["ok", "unfinished"]
    assert sf.load(tmp_path).rows[expected.columns].equals(expected)


def test_ten_kills_then_a_resume_give_the_uninterrupted_numbers(csv, tmp_path):
    out, rng, scratch = tmp_path / "run", np.random.default_rng(0), tmp_path / "scratch"
    scratch.mkdir()
    arguments = [
        csv,
        "--folds",
        30,
        "--repeats",
        2,
        "--out",
        out,
        "--json",
        *(f"-m{name}" for name in MODELS),
    ]
    for _ in range(10):
        stored, process = len(list(out.glob("fit-*"))), start(*arguments, TMPDIR=str(scratch))
        wait_until(lambda: len(list(out.glob("fit-*"))) > stored or is_gone(process))  # noqa: B023
        time.sleep(rng.uniform(0, 0.1))
        children = process.children(recursive=True)
        process.kill()
        process.communicate()
        wait_until(lambda: all(map(is_gone, children)))  # noqa: B023
    assert "unfinished" in sf.load(out).table["status"].tolist()
    assert len(json.loads(start(*arguments).communicate()[0])["models"]) == 3
    assert sf.load(out).rows.equals(
        sf.compare(sf.read(csv), MODELS, folds=30, repeats=2, workers=0).rows
    )
    assert [path for path in scratch.rglob("*") if path.is_file()] == []


def test_an_interrupt_leaves_no_child(csv, tmp_path):
    log = tmp_path / "log"
    process = start(csv, "-m", f"planted:Slow:seconds=600,log={log}")
    wait_until(log.exists)
    children = process.children(recursive=True)
    os.killpg(process.pid, signal.SIGINT)
    assert b"Traceback" not in process.communicate(timeout=60)[1]
    assert process.returncode == 130
    assert children
    wait_until(lambda: all(map(is_gone, children)))


@needs("dask")
def test_dask_survives_a_killed_worker(data, tmp_path):
    from distributed import Client, LocalCluster

    log = tmp_path / "log"
    models = {
        "slow": planted.Slow(seconds=0.3, log=str(log)),
        "em": MODELS[0],
        "crash": planted.Segfaults(),
    }
    cluster = LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    )
    with cluster, Client(cluster) as client:
        killed = []

        def kill_a_busy_worker():
            wait_until(lambda: log.exists() and log.read_text())
            killed.append(psutil.Process(int(log.read_text().split()[0])).parent())
            killed[0].kill()

        threading.Thread(target=kill_a_busy_worker).start()
        result = sf.compare(data, models, folds=10, scheduler=client)
        by_address = sf.compare(
            data, {"em": MODELS[0]}, folds=10, scheduler=cluster.scheduler_address
        )
    expected = sf.compare(
        data, {"slow": planted.Slow(seconds=0), "em": MODELS[0]}, folds=10, workers=0
    ).rows
    assert killed
    assert result.rows[["slow", "em"]].equals(expected)
    assert by_address.rows["em"].equals(expected["em"])
    assert result.table.loc["crash", "status"] == "crashed"
