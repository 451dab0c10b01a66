"""Measurements that are read in bulk give what a frame gives, and what listing their texts does."""

import gzip
import io
import json

import numpy as np
import pandas as pd
import pyarrow
import pytest

import samefold as sf
from samefold.reading import cells, chunks, columns, delimited, frames
from samefold.reading.numerals import plain_numbers

STYLES = {
    "unrounded": lambda rng, n: map(repr, rng.normal(size=n).tolist()),
    "three decimals": lambda rng, n: map("{:.3f}".format, rng.uniform(1, 900, n)),
    "tenths": lambda rng, n: map("{:.2f}".format, rng.integers(0, 5000, n) / 10),
    "exponents": lambda rng, n: map("{:.18e}".format, 10 ** rng.uniform(-120, 90, n)),
    "whole": lambda rng, n: map(str, rng.integers(-50, 5000, n)),
    "mostly zero": lambda rng, n: map("{:.4f}".format, rng.normal(size=n).clip(min=0)),
    "row numbers": lambda rng, n: map(str, rng.permutation(n)),
    "zip codes": lambda rng, n: map("{:05d}".format, rng.integers(9900, 30_000, n)),
    "versions": lambda rng, n: (f"{a}.{b}" for a, b in rng.integers(1, (99, 12), (n, 2))),
    "thousands": lambda rng, n: map("{:,.2f}".format, rng.uniform(0, 1200, n)),
    "beyond floats": lambda rng, n: map(str, rng.integers(-200, 200, n) + 2**53),
    "some units": lambda rng, n: (f"{x:.2f}" + " kg" * int(x < 20) for x in rng.uniform(0, 99, n)),
}
ODD_CELLS = [
    *("", "?", "NA", "nan", "<0.5", "n.d.", "N.D.", "-", "1-2", "1.2.3", "two\nlines", "007"),
    *("-0.0", "+5", "5.", ".5", " 2.5 ", "\u22124.5", "1 200", "1e100", "1e-400", "inf", "3.10"),
]
SWAPPED_MARKS = str.maketrans(".,", ",.")


def summary(data):
    """Everything that a Dataset holds, with types and the signs of zeros."""
    return (
        repr([(v.name, v.states, v.edges, v.kind) for v in data.schema]),
        data.fingerprint(),
        {name: repr(numbers.tolist()) for name, numbers in data.measurements.items()},
        {name: repr(values.tolist()) for name, values in data.aside.items()},
    )


def outcome(paths, options):
    try:
        if len(paths) == 1:
            parts = [sf.read(*paths, **options)]
        else:
            split = sf.read_split(*paths, **options)
            parts = [split.train, split.test]
    except (sf.InputError, sf.LimitError) as error:
        return str(error)
    return [(summary(part), part.notes) for part in parts]


def awkward_table(rng, styles, rows):
    table = {}
    for name, style in zip(["a", "b", "zip"], styles, strict=True):
        table[name] = texts = list(STYLES[style](rng, rows))
        for text in rng.choice(ODD_CELLS, rng.choice([0, 1, 2, 8])).tolist():
            texts[rng.choice([0, -1, *rng.integers(0, rows, 8)])] = text
    return pd.DataFrame(table)


@pytest.mark.parametrize("seed", range(60))
def test_awkward_files_read_as_when_every_text_is_listed(tmp_path, monkeypatch, seed):
    rng = np.random.default_rng(seed)
    styles, form = rng.choice(list(STYLES), 3), rng.choice(["point", "comma", "parquet"])
    paths = [tmp_path / "train", tmp_path / "test"][: rng.choice([1, 1, 2])]
    for path, rows in zip(paths, (500, rng.choice([15, 400])), strict=False):
        table = awkward_table(rng, styles, rows)
        if form == "parquet":
            table.apply(pd.to_numeric, errors="coerce").to_parquet(path)
        elif form == "comma":
            table.map(lambda text: text.translate(SWAPPED_MARKS)).to_csv(path, sep=";", index=False)
        else:
            table.to_csv(path, index=False)
    choices = {"exact": "a", "keep": "b", "drop": "b", "bins": 3, "missing": "marginalize"}
    options = {name: value for name, value in choices.items() if rng.random() < 0.2}
    monkeypatch.setattr(delimited, "_CHUNK_BYTES", 2**12)
    in_bulk = outcome(paths, options)
    for module in (chunks, frames):
        monkeypatch.setattr(module, "MOST_LISTED_TEXTS", np.inf)
    assert in_bulk == outcome(paths, options)


@pytest.mark.parametrize("decimal", ".,")
def test_plain_numerals_are_read_as_one_at_a_time(decimal):
    rng = np.random.default_rng(0)
    pieces = [*"0012345599..,--+eE ", "inf", "nan", "9007199254740993", "2225073858507201"]
    texts = ["".join(rng.choice(pieces, rng.integers(0, 7))) for _ in range(20_000)]
    numbers = plain_numbers(pyarrow.chunked_array([texts], pyarrow.binary()), decimal)
    plain = np.flatnonzero(~np.isnan(numbers))
    assert len(plain) > 2000
    for row in plain:
        assert numbers[row] == float(cells.parse_number(texts[row].strip(), decimal)), texts[row]


@pytest.fixture
def measured():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(5000, 3)) * [1, 1e-7, 1e4], columns=["x", "y", "z"])
    frame["z"] = frame["z"].round(2)
    frame = frame.mask(rng.random(frame.shape) < 0.05)
    return frame.assign(whole=rng.integers(0, 10**5, 5000), n=rng.integers(0, 4, 5000))


WRITERS = {
    "blanks": lambda frame, path: frame.to_csv(path, index=False),
    "NA": lambda frame, path: frame.to_csv(path, index=False, na_rep="NA"),
    "question marks": lambda frame, path: frame.to_csv(path, index=False, na_rep="?"),
    "decimal commas": lambda frame, path: frame.to_csv(path, index=False, sep=";", decimal=","),
    "padding": lambda frame, path: path.write_text(frame.to_csv(index=False).replace(",", ", ")),
    "gzip": lambda frame, path: path.write_bytes(gzip.compress(frame.to_csv(index=False).encode())),
    "Parquet": pd.DataFrame.to_parquet,
    "Feather": pd.DataFrame.to_feather,
}


@pytest.mark.parametrize("form", WRITERS)
@pytest.mark.parametrize("options", [{}, {"counts": "n"}, {"weights": "whole", "bins": 7}])
def test_a_file_gives_its_frame_and_few_texts_are_parsed(
    tmp_path, monkeypatch, measured, form, options
):
    parsed = []

    def parse_number(text, decimal):
        parsed.append(text)
        return cells.parse_number(text, decimal)

    monkeypatch.setattr(columns, "parse_number", parse_number)
    WRITERS[form](measured, tmp_path / "table")
    data = sf.read(tmp_path / "table", missing="marginalize", **options)
    expected = sf.Dataset.from_frame(measured, missing="marginalize", **options)
    assert summary(data)[:3] == summary(expected)[:3]
    assert 0 < len(parsed) < 1000


def test_a_label_far_down_a_column_is_a_state(read, measured):
    frame = measured[["x", "whole"]].astype(object)
    frame.loc[4990, "x"] = "<0.5"
    data = read(frame.to_csv(index=False))
    assert data.schema["x"].states[-2:] == ("<0.5", "?")
    assert summary(data) == summary(sf.Dataset.from_frame(frame))


@pytest.mark.parametrize("distinct", [4, 30, 1000])
@pytest.mark.parametrize("step", [1, 0.25])
def test_infinities_are_numbers_as_in_a_frame(read, distinct, step):
    infinities = ["inf", "-inf", "Infinity", "-Infinity", "Inf", "+inf", "INF"]
    texts = infinities + [str(step * (row % distinct)) for row in range(1000)]
    text = "x,y\n" + "".join(f"{one},{one}\n" for one in texts)
    frame = pd.read_csv(io.StringIO(text))
    expected = summary(sf.Dataset.from_frame(frame))
    assert summary(read(text)) == expected
    assert summary(read(frame.to_parquet())) == expected
    assert summary(read(json.dumps(frame.to_dict("records")))) == expected


def test_inf_among_words_is_a_word(read):
    data = read("arm,size\n" + "INF,a\nCAV,b\nART,a\n1,b\n" * 5)
    assert data.schema["arm"].states == (1, "ART", "CAV", "INF")
