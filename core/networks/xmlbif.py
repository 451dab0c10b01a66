"""The XMLBIF 0.3 format."""

from math import prod
from xml.etree import ElementTree

from samefold.errors import InputError
from samefold.networks.definitions import assemble, declared_schema, probabilities, table_shape
from samefold.networks.network import Network


def parse_xmlbif(content: bytes) -> Network:
    """The network in an XMLBIF document."""
    try:
        root = ElementTree.fromstring(content)
    except ElementTree.ParseError as error:
        raise InputError(f"It is not well-formed XML: {error}.") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].upper()
    variables = [(_text(v, "NAME"), _texts(v, "OUTCOME")) for v in root.iter("VARIABLE")]
    schema, families = declared_schema(variables), []
    for definition in (*root.iter("DEFINITION"), *root.iter("PROBABILITY")):
        child, parents = _text(definition, "FOR"), _texts(definition, "GIVEN")
        shape = table_shape(schema, child, parents)
        table = probabilities(_text(definition, "TABLE").split(), prod(shape), child)
        families.append((child, parents, table.reshape(shape)))
    return assemble(schema, families)


def format_xmlbif(network: Network) -> str:
    """A network as XMLBIF."""
    root = ElementTree.Element("BIF", VERSION="0.3")
    body = ElementTree.SubElement(root, "NETWORK")
    _add(body, "NAME", ["unknown"])
    for variable in network.schema:
        element = ElementTree.SubElement(body, "VARIABLE", TYPE="nature")
        _add(element, "NAME", [variable.name])
        _add(element, "OUTCOME", list(variable.states))
    for name, parents, table in zip(network.nodes, network.parents, network.tables, strict=True):
        element = ElementTree.SubElement(body, "DEFINITION")
        _add(element, "FOR", [name])
        _add(element, "GIVEN", [network.nodes[parent] for parent in parents])
        _add(element, "TABLE", [" ".join(map(repr, table.ravel().tolist()))])
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, "unicode")}\n'


def _add(parent: ElementTree.Element, tag: str, values: list[object]) -> None:
    for value in values:
        ElementTree.SubElement(parent, tag).text = str(value)


def _texts(element: ElementTree.Element, tag: str) -> list[str]:
    return [(child.text or "").strip() for child in element.findall(tag)]


def _text(element: ElementTree.Element, tag: str) -> str:
    if len(texts := _texts(element, tag)) != 1:
        raise InputError(f"A <{element.tag}> needs one <{tag}>; it has {len(texts)}.")
    return texts[0]
