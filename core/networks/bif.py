"""The BIF text format.

pgmpy's reader takes seconds to import and misreads flat tables, and pyAgrum's refuses names such
as `Asy/Patch`; both are optional besides. So the small grammar is read here.
"""

import re
from itertools import product
from math import prod

import numpy as np

from samefold.data.schema import Floats, Schema
from samefold.errors import InputError
from samefold.networks.definitions import assemble, declared_schema, probabilities, table_shape
from samefold.networks.network import Network

_QUOTED = r'"[^"\n]*"'
_COMMENT = re.compile(rf"({_QUOTED})|/\*.*?\*/|//[^\n]*", re.DOTALL)
_PROPERTY = re.compile(rf'(?<=[{{;])\s*property\s(?:{_QUOTED}|[^;"])*;')
_TEXT = rf'(?:{_QUOTED}|[^{{}}"])*+'
_BLOCK = re.compile(
    rf"\s*(network|variable|probability)\b({_TEXT})\{{({_TEXT}(?:\{{{_TEXT}\}}{_TEXT})?)\}}"
)
_STATES = re.compile(rf"type\s+discrete\s*\[\s*(\d+)\s*\]\s*\{{({_TEXT})\}}")
_ENTRY = re.compile(rf'\s*(?:(table|default)\b|\(((?:{_QUOTED}|[^;"])*)\))([^;]*);')
_WORD = re.compile(r'"([^"\n]*)"|([^\s,|"]+)')
_PLAIN = re.compile(r'(?!.*(?://|/\*))[^\s,;|(){}"]+')


def parse_bif(text: str) -> Network:
    """The network in a BIF text."""
    text = _PROPERTY.sub("", _COMMENT.sub(lambda match: match[1] or " ", text)).strip()
    variables, tables, position = [], [], 0
    while position < len(text):
        if (block := _BLOCK.match(text, position)) is None:
            raise InputError(f"Expected a BIF block at {text[position : position + 60].strip()!r}.")
        kind, head, body, position = *block.groups(), block.end()
        if kind == "variable":
            variables.append(_variable(head.strip().strip('"'), body))
        elif kind == "probability":
            tables.append((_words(head.strip().removeprefix("(").removesuffix(")")) or [""], body))
    schema = declared_schema(variables)
    return assemble(
        schema, [(c, given, _table(schema, c, given, body)) for (c, *given), body in tables]
    )


def format_bif(network: Network) -> str:
    """A network as BIF. A name that the grammar would split is quoted."""
    names = list(map(_token, network.nodes))
    states = [list(map(_token, variable.states)) for variable in network.schema]
    lines = ["network unknown {", "}"]
    for name, own in zip(names, states, strict=True):
        lines += [
            f"variable {name} {{",
            f"  type discrete [ {len(own)} ] {{ {', '.join(own)} }};",
            "}",
        ]
    for name, parents, table in zip(names, network.parents, network.tables, strict=True):
        given = f" | {', '.join(names[parent] for parent in parents)}" if parents else ""
        lines.append(f"probability ( {name}{given} ) {{")
        rows = table.reshape(-1, table.shape[-1]).tolist()
        for values, row in zip(product(*(states[parent] for parent in parents)), rows, strict=True):
            start = f"({', '.join(values)})" if parents else "table"
            numbers = (np.format_float_positional(number, trim="0") for number in row)
            lines.append(f"  {start} {', '.join(numbers)};")
        lines.append("}")
    return "\n".join(lines) + "\n"


def _variable(name: str, body: str) -> tuple[str, list[str]]:
    if (match := _STATES.search(body)) is None:
        raise InputError(f"Variable {name!r} is not of `type discrete`.")
    states = _labels(match[2])
    if len(states) != int(match[1]):
        states = _words(match[2])
    if len(states) != int(match[1]):
        raise InputError(f"Variable {name!r} declares {match[1]} states but lists {len(states)}.")
    return name, states


def _table(schema: Schema, child: str, parents: list[str], body: str) -> Floats:
    shape, variables = table_shape(schema, child, parents), [schema[name] for name in parents]
    table = np.full(shape, np.nan)
    for keyword, values, text in _ENTRY.findall(body):
        numbers = text.replace(",", " ").split()
        if keyword == "table":
            # A flat table has the child varying slowest.
            flat = probabilities(numbers, prod(shape), child)
            table = np.moveaxis(flat.reshape(shape[-1], *shape[:-1]), 0, -1)
        elif keyword == "default":
            table = np.where(np.isnan(table), probabilities(numbers, shape[-1], child), table)
        else:
            labels = _labels(values)
            labels = labels if len(labels) == len(parents) else _words(values)
            if len(labels) != len(parents):
                raise InputError(f"The row ({values}) of {child!r} needs {len(parents)} states.")
            codes = tuple(v.code(label) for v, label in zip(variables, labels, strict=True))
            table[codes] = probabilities(numbers, shape[-1], child)
    return table


def _words(text: str) -> list[str]:
    return [quoted or bare for quoted, bare in _WORD.findall(text)]


def _labels(text: str) -> list[str]:
    """Comma-separated names, which may hold spaces."""
    return _words(text) if '"' in text else [label.strip() for label in text.split(",")]


def _token(value: object) -> str:
    text = str(value)
    if re.search(r'["\r\n]', text):
        raise InputError(f"BIF cannot hold the name {text!r}. Save as XMLBIF (.xml) instead.")
    return text if _PLAIN.fullmatch(text) else f'"{text}"'
