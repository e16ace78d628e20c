"""Digests of code, so that an edit outdates the artifacts that depend on it and no others."""

import ast
import hashlib
import json
from collections.abc import Iterator
from functools import cache
from importlib.metadata import version
from pathlib import Path

_ROOT = Path(__file__).parents[2]
_PACKAGES = ("recs_core", "warehouse", "assets")
_NUMERIC_LIBRARIES = ("numpy", "scipy", "numba", "llvmlite", "polars")


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:20]


def code_digest(*modules: str) -> str:
    """Of these modules, those of ours that they import, and the numeric libraries' versions."""
    sources = {module: _parse(module)[0] for module in dependencies(*modules)}
    return digest(sources, _library_versions())


def dependencies(*modules: str) -> set[str]:
    found = set()
    waiting = list(modules)
    while waiting:
        if (module := waiting.pop()) not in found:
            found.add(module)
            waiting += _parse(module)[1]
    return found


@cache
def _library_versions() -> list[str]:
    return [version(name) for name in _NUMERIC_LIBRARIES]


@cache
def _file_of(module: str) -> Path | None:
    place = _ROOT.joinpath(*module.split("."))
    files = (place / "__init__.py", place.with_suffix(".py"))
    # On macOS `ease.py` would otherwise pass for the class `EASE`.
    return next((file for file in files if module.islower() and file.is_file()), None)


@cache
def _parse(module: str) -> tuple[str, list[str]]:
    """A digest that ignores comments, docstrings and layout; and the modules of ours it imports."""
    file = _file_of(module)
    assert file, module
    tree = ast.parse(file.read_bytes())
    imported = []
    for statement in _statements(tree):
        if isinstance(statement, ast.ImportFrom) and str(statement.module).startswith(_PACKAGES):
            names = (f"{statement.module}.{alias.name}" for alias in statement.names)
            imported += [name if _file_of(name) else str(statement.module) for name in names]
        elif isinstance(statement, ast.Import):
            imported += [alias.name for alias in statement.names if _file_of(alias.name)]
    return digest(ast.dump(tree)), imported


def _statements(node: ast.AST) -> Iterator[ast.AST]:
    """Every statement within a node. Docstrings are taken out on the way."""
    for field in ("body", "orelse", "finalbody", "handlers", "cases"):
        if block := getattr(node, field, None):
            block[:] = [each for each in block if not _is_docstring(each)]
            for statement in block:
                yield statement
                yield from _statements(statement)


def _is_docstring(statement: ast.AST) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
