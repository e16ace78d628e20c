"""The modules of the user's project that a file of theirs imports. They count as its code."""

import ast
import builtins
import hashlib
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.util import find_spec, resolve_name
from itertools import accumulate, product
from pathlib import Path, PurePosixPath
from types import ModuleType
from typing import Any


def imported_modules(file: Path, code: bytes) -> dict[str, bytes]:
    """By a path such as `shop/text.py`. They lie beside the file, or above it on Python's path."""
    folder = file.absolute().parent
    searched = {Path(entry).absolute() for entry in sys.path}
    roots = [folder, *(parent for parent in folder.parents if parent in searched)]
    found: dict[str, bytes] = {}
    waiting = list(_imports(code, package=""))
    while waiting:
        name = waiting.pop()
        for root, path in product(roots, _paths(name)):
            if path not in found and (root / path).is_file() and _is_own(name, root):
                found[path] = (root / path).read_bytes()
                waiting += _imports(found[path], ".".join(PurePosixPath(path).parent.parts))
    return dict(sorted(found.items()))


def _imports(code: bytes, package: str) -> Iterator[str]:
    """All that may name a module, with the packages on the way to it."""
    with suppress(SyntaxError, ValueError, ImportError):  # running the code will report these
        for node in ast.walk(ast.parse(code)):
            if isinstance(node, ast.Import | ast.ImportFrom):
                start = []
                if isinstance(node, ast.ImportFrom):
                    start = resolve_name("." * node.level + (node.module or ""), package).split(".")
                for alias in node.names:
                    yield from accumulate([*start, *alias.name.split(".")], "{}.{}".format)


def _paths(name: str) -> tuple[str, str]:
    place = name.replace(".", "/")
    return f"{place}.py", f"{place}/__init__.py"


def _is_own(name: str, root: Path) -> bool:
    """A file that only has the name of an installed library does not hide it."""
    top = name.partition(".")[0]
    spec = find_spec(top)
    origin = spec.origin if spec else None
    return top != "recs_core" and origin in (None, *(str(root / path) for path in _paths(top)))


class Importer(MetaPathFinder, Loader):
    """Runs code with these modules under a package of their own, so that a service can hold two
    versions of them at once."""

    def __init__(self, modules: Mapping[str, bytes], folder: Path) -> None:
        self._modules = modules
        self._folder = folder
        self._package = f"recs_project_{hashlib.sha256(repr(modules).encode()).hexdigest()[:16]}"
        self._tops = {path.partition("/")[0].removesuffix(".py") for path in modules}
        if modules:
            sys.meta_path.insert(0, self)

    def run(self, module: ModuleType, code: bytes, file: str) -> None:
        module.__file__ = file
        if self._modules:
            vars(module)["__builtins__"] = vars(builtins) | {"__import__": self._import}
        exec(compile(code, file, "exec"), vars(module))

    def find_spec(self, fullname: str, path: object, target: object = None) -> ModuleSpec | None:
        package, _, name = fullname.partition(".")
        if package != self._package:
            return None
        plain, start = _paths(name)
        if plain in self._modules:
            return ModuleSpec(fullname, self, origin=plain)
        inside = start.removesuffix("__init__.py")
        if not name or any(each.startswith(inside) for each in self._modules):
            return ModuleSpec(fullname, self, origin=start, is_package=True)
        return None

    def exec_module(self, module: ModuleType) -> None:
        path = str(module.__spec__ and module.__spec__.origin)
        self.run(module, self._modules.get(path, b""), str(self._folder / path))

    def _import(
        self,
        name: str,
        scope: Any = None,
        local: Any = None,
        names: Sequence[str] = (),
        level: int = 0,
    ) -> ModuleType:
        top = name.partition(".")[0]
        if level or top not in self._tops:
            return builtins.__import__(name, scope, local, names, level)
        module = builtins.__import__(f"{self._package}.{name}", scope, local, names)
        return module if names else sys.modules[f"{self._package}.{top}"]
