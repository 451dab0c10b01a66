"""What tells one version of a user's model from another, so that stale fits are noticed."""

import ast
import inspect
import re
import sys
import sysconfig
from collections.abc import Iterator
from importlib.util import decode_source, resolve_name
from pathlib import Path
from pickle import PicklingError
from types import CodeType, ModuleType
from typing import Any


def code_of(model: object) -> str:
    """The source of a model's module, and of the user's modules that it imports at the top."""
    try:
        modules = _reached(inspect.getmodule(model), {})
        return "".join(map(_source, modules))
    except (OSError, TypeError, ValueError, SyntaxError, ImportError):
        # A notebook has no file.
        return repr(list(_bytecode(type(model), type(model).__module__, set())))


def state_of(model: object) -> str:
    """A hash of a model's attributes, or their text if they cannot be pickled."""
    import joblib

    attributes = getattr(model, "__dict__", None)
    try:
        return str(joblib.hash(attributes))
    except (PicklingError, TypeError, AttributeError):
        return re.sub(r" at 0x[0-9a-fA-F]+", "", repr(attributes))


def _source(module: ModuleType) -> str:
    return decode_source(Path(inspect.getfile(module)).read_bytes())


def _reached(module: Any, found: dict[ModuleType, None]) -> dict[ModuleType, None]:
    found[module] = None
    for name in _imported(ast.parse(_source(module)), module.__package__):
        if (other := sys.modules.get(name)) not in found and _is_users(other):
            _reached(other, found)
    return found


def _imported(node: ast.AST, package: str | None) -> Iterator[str]:
    """Names that may be modules. One inside a function is loaded only sometimes, so is left out."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        yield (base := resolve_name("." * node.level + (node.module or ""), package))
        yield from (f"{base}.{alias.name}" for alias in node.names)
    elif not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
        for child in ast.iter_child_nodes(node):
            yield from _imported(child, package)


def _is_users(module: ModuleType | None) -> bool:
    path = Path(getattr(module, "__file__", None) or "")
    if module is None or path.suffix != ".py" or module.__name__.partition(".")[0] == "samefold":
        return False
    is_installed = bool({"site-packages", "dist-packages"} & set(path.parts))
    return not (is_installed or path.is_relative_to(sysconfig.get_path("stdlib")))


def _bytecode(value: Any, module: str, seen: set[int]) -> Iterator[object]:
    """The instructions of a class or function, and of those of its module that they name."""
    if id(value) in seen or getattr(value, "__module__", None) != module:
        return
    seen.add(id(value))
    if inspect.isclass(value):
        for member in (*value.__bases__, *vars(value).values()):
            yield from _bytecode(member, module, seen)
    elif inspect.isfunction(value):
        for code in _nested(value.__code__):
            plain = [own for own in code.co_consts if isinstance(own, int | float | str | tuple)]
            yield code.co_code, code.co_names, plain
            for named in map(value.__globals__.get, code.co_names):
                if isinstance(named, int | float | str):
                    yield named
                yield from _bytecode(named, module, seen)


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)
