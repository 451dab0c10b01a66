import hashlib
import http.server
import threading
from functools import partial

import pytest

import samefold as sf
from samefold.data import benchmarks


def test_checksums_are_the_published_files(shared):
    lines = (shared / "reference/debd.sha256").read_text().splitlines()
    assert benchmarks.checksums() == dict(line.split()[::-1] for line in lines)


def test_download_is_verified_and_cached(tmp_path, monkeypatch):
    served, content = tmp_path / "served", b"0,1\n1,1\n"
    paths = [f"toy/toy.{part}.data" for part in ("train", "valid", "test")]
    (served / "toy").mkdir(parents=True)
    for path in paths:
        (served / path).write_bytes(content)
    handler = partial(http.server.SimpleHTTPRequestHandler, directory=served)
    monkeypatch.delenv(benchmarks.FOLDER_VARIABLE, raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("pooch.os_cache", lambda name: tmp_path / "cache")
    monkeypatch.setattr(
        benchmarks, "checksums", lambda: dict.fromkeys(paths, hashlib.sha256(content).hexdigest())
    )
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        monkeypatch.setattr(benchmarks, "BASE_URL", f"http://127.0.0.1:{server.server_port}/")
        threading.Thread(target=server.serve_forever, daemon=True).start()
        (served / paths[2]).write_bytes(b"1,1\n")
        with pytest.raises(sf.InputError, match="does not match"):
            sf.load_benchmark("toy")
        (served / paths[2]).write_bytes(content)
        assert sf.load_benchmark("toy").test.codes.tolist() == [[0, 1], [1, 1]]
        server.shutdown()
    assert len(sf.load_benchmark("toy").train) == 2
