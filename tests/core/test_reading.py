import gzip
import hashlib
import http.server
import threading
from functools import partial

import numpy as np
import pandas as pd
import pytest

import samefold as sf
from samefold.data import benchmarks

ROWS = [
    [["café", "Ünter", "tea"][i % 3], ["yes", "no"][i % 2], str(i % 4), f"{i * 1.25 + 0.5}"]
    for i in range(40)
]
NAMES = ["drink", "answer", "count", "size"]


def text(separator=",", rows=ROWS, names=(NAMES,), end="\n"):
    return end.join(separator.join(row) for row in [*names, *rows]) + end


@pytest.fixture
def read(tmp_path):
    def write_and_read(content, name="table.csv", reader=sf.read, **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return reader(tmp_path / name, **options)

    return write_and_read


SAVED_FORMS = {
    "tabs": text("\t"),
    "single spaces": text(" "),
    "bars": text("|"),
    "decimal commas": text(";").replace(".", ","),
    "byte-order mark": text().encode("utf-8-sig"),
    "utf-16": text("\t", end="\r\n").encode("utf-16"),
    "windows": text(end="\r\n").encode("cp1252"),
    "old mac": text(end="\r"),
    "title": "Survey of drinks\n\n" + text(),
    "padded title": "Survey of drinks,,,\n,,,\n" + text(),
    "blank rows": text(end="\n\n") + ",,,\n   \n",
    "spaces": text(" , "),
    "quotes": text(rows=[[f'"{cell}"' for cell in row] for row in ROWS]),
    "trailing separator": text(end=",\n"),
    "repeated header": text(rows=[*ROWS[:20], NAMES, *ROWS[20:]]),
    "mixed case": text().replace("yes", "YES", 3).replace(",no,", ",No,", 2),
    "full stops": text().replace("tea,", "tea.,", 2),
    "full width": text().replace("tea,yes,2", "\uff54ea,yes,\uff12"),
    "whole floats": text().replace(",1,", ",1.0,", 4),
}


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_saved_forms_read_like_the_clean_file(read, form):
    assert read(SAVED_FORMS[form]).fingerprint() == read(text()).fingerprint()


def test_other_formats_read_like_the_clean_file(read, tmp_path):
    clean = read(text())
    frame = pd.read_csv(tmp_path / "table.csv")
    frame.to_parquet(tmp_path / "t.parquet")
    frame.to_excel(tmp_path / "t.xlsx", index=False, startrow=2, startcol=1)
    for suffix in ("gz", "bz2", "xz", "zip"):
        frame.to_csv(tmp_path / f"t.csv.{suffix}", index=False)
    assert {sf.read(path).fingerprint() for path in tmp_path.glob("t.*")} == {clean.fingerprint()}


def test_no_header(read):
    data = read(text(names=()))
    assert data.schema.names == ("x1", "x2", "x3", "x4")
    assert np.array_equal(data.codes, read(text()).codes)
    assert read("0,1,2\n" + "0,1,1\n1,0,0\n" * 20).schema.names == ("0", "1", "2")


def test_arff_keeps_its_declared_states(read):
    data = read(
        "@relation r\n@attribute a {Yes,yes,'n o'}\n@attribute b numeric\n@data\nyes,1\n?,2\n",
        "t.arff",
    )
    assert [variable.states for variable in data.schema] == [("Yes", "yes", "n o", "?"), (1, 2)]


def test_one_column_does_not_decide_anothers_decimal_mark(read):
    rows = [[f'"{i % 7},{i % 5}"', f"{i % 2}.5"] for i in range(70)]
    assert read(text(rows=rows, names=[["pair", "size"]])).schema["size"].states == (0.5, 1.5)


def test_labels_stay_themselves(read):
    data = read("label,gene\nNone,AA\nNA,Aa\n007,aa\n7,AA\n?,Aa\n,aa\n", header=True)
    assert [v.states for v in data.schema] == [(7, "007", "NA", "None", "?"), ("AA", "Aa", "aa")]
    assert any("keeps these apart" in note and "AA" in note for note in data.notes)


def test_merged_spellings_are_named_and_can_be_kept(read):
    content = "a,b\n" + "Yes,1\nyes,2\nYES,1\nno,2\nyes,1\n" * 3
    assert any("one state each" in note for note in read(content).notes)
    assert len(read(content, exact="a").schema["a"].states) == 4
    fitted = sf.model("native.independent").fit(read(content))
    assert np.ptp(fitted.log_prob(pd.DataFrame({"a": ["yes", " YES"], "b": 1}))) == 0


def test_identifiers_are_left_out_and_measurements_binned(read):
    rows = [[str(i), f"note {i}", f"{i % 29}.5" if i % 9 else "NA", "ab"[i % 2]] for i in range(60)]
    content = text(rows=rows, names=[["id", "remark", "size", "kind"]])
    data = read(content)
    assert data.schema.names == ("size", "kind")
    assert data.schema["size"].states[-1] == "NA"
    assert "Left out 'id': an identifier." in data.notes
    assert read(content, keep="id", drop="kind").schema.names == ("id", "size")
    assert len(read(content, bins={"size": 2}).schema["size"].edges) == 1


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (" \n,,\n", "is empty"),
        ("a,b\n", "no rows"),
        (text() + "tea,no\n", "2 cells where the others have 4"),
        (text(rows=[["-", "-", "cups", "ml"], *ROWS]), "looks like units"),
        (text() + "Total,,,\n", "footer"),
        (text(names=[["a", "b", "a", "c"]]), "named 'a'"),
        ("a;b\n1,234;x\n2,345;y\n999;x\n", "decimal mark or a thousands mark"),
        (b"\x00\x01\x02\x81\x8d" * 50, "not text"),
        (gzip.compress(b"a,b\n1,2\n"), "not text"),
    ],
)
def test_bad_files_name_the_cause(read, content, message):
    with pytest.raises(sf.InputError, match=message):
        read(content)


def test_separate_files_share_a_schema(tmp_path):
    (tmp_path / "train.csv").write_text(text())
    (tmp_path / "test.csv").write_text("size,count,answer,drink\n900.5,7,YES,tea\n")
    split = sf.read_split(tmp_path / "train.csv", tmp_path / "test.csv")
    assert split.train.schema == split.test.schema
    assert split.test.to_frame().iloc[0].tolist() == [
        "tea",
        "yes",
        7,
        split.train.schema["size"].states[-1],
    ]


def test_the_three_layouts_of_sets_agree(read):
    wide = read("name,i.a,i.b,i.c\np,9,5,\nq,,7,\nr,2,3,4\n", reader=sf.read_items, prefix="i.")
    cells = read(
        "name,has\np,\"a, b\"\nq,b\nr,\"['a', 'b', 'c']\"\n", reader=sf.read_sets, column="has"
    )
    lines = read("a,b\nb\nc,b,a,a\n", reader=sf.read_sets)
    assert wide.dataset().fingerprint() == cells.fingerprint() == lines.fingerprint()
    assert read("a,b\nb\nc,b,a\n", reader=sf.read_sets, top=2).schema.names == ("b", "a")
    assert list(wide.ranked()) == [["a", "b"], ["b"], ["c", "b", "a"]]


def test_sequences_from_lines_and_from_events(read):
    lines = read("1 1 2 \r\n3 \r\n", reader=sf.read_sequences)
    events = "who,at,page\nu,10,2\nu,2,1\nv,1,3\nu,1,1\n"
    long = ("who", "at", "page")
    assert (
        list(lines) == list(read(events, reader=sf.read_sequences, long=long)) == [[1, 1, 2], [3]]
    )
    with pytest.raises(sf.InputError, match="two events"):
        read(events + "v,1,2\n", reader=sf.read_sequences, long=long)


def test_real_tables(shared):
    shapes = {path.name: sf.read(path).codes.shape for path in (shared / "data/tables").iterdir()}
    assert shapes == {
        "car.arff": (1728, 7),
        "house-votes-84.data": (435, 17),
        "iris.csv": (150, 5),
        "mushrooms.csv": (8124, 23),
        "nursery.data": (12960, 9),
        "titanic_train.csv": (891, 8),
    }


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
