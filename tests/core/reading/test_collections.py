import pytest

import samefold as sf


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


def test_a_tab_can_be_typed(read):
    assert list(read("a b\tc\nc\n", reader=sf.read_sequences, separator=r"\t")) == [
        ["a b", "c"],
        ["c"],
    ]
