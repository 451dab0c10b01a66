"""Network files, whose extension gives the format to write."""

import gzip
from collections.abc import Callable
from pathlib import Path

from samefold.errors import InputError
from samefold.networks.bif import format_bif, parse_bif
from samefold.networks.network import Network, edges_of
from samefold.networks.xmlbif import format_xmlbif, parse_xmlbif
from samefold.reading.source import Source
from samefold.storage import write_atomically


def format_dot(network: Network) -> str:
    """The graph in Graphviz's DOT. Names are only ever labels, so none is read as syntax."""
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "", "&": "&amp;"})
    nodes = [
        f'  n{i} [label="{str(name).translate(escapes)}"];' for i, name in enumerate(network.nodes)
    ]
    edges = [f"  n{p} -> n{child};" for p, child in edges_of(network.parents)]
    return "\n".join(["digraph network {", *nodes, *edges, "}\n"])


WRITERS: dict[str, Callable[[Network], str]] = {
    ".bif": format_bif,
    ".xml": format_xmlbif,
    ".xmlbif": format_xmlbif,
    ".bifxml": format_xmlbif,
    ".dot": format_dot,
}


def network_suffix(path: Path) -> str:
    """The extension beneath any `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_network_file(path: str | Path) -> Network:
    """The network in a BIF or XMLBIF file, compressed or not."""
    source = Source(path)
    text = source.text()
    try:
        if not text.lstrip().startswith("<"):
            return parse_bif(text)
        with source.open() as file:
            content = file.read()
        return parse_xmlbif(content)
    except InputError as error:
        raise type(error)(f"Cannot read the network in {source.name}. {error}") from None


def write_network(network: Network, path: Path) -> None:
    """Write BIF, XMLBIF or DOT, gzipped if the name ends in `.gz`."""
    if (writer := WRITERS.get(network_suffix(path))) is None:
        raise InputError(f"Networks are saved as {', '.join(WRITERS)}; got {path.name!r}.")
    content = writer(network).encode()
    content = gzip.compress(content, mtime=0) if path.suffix.lower() == ".gz" else content
    write_atomically(path, lambda file: file.write(content))
