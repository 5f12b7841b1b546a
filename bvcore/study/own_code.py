"""The fingerprint of a user's network, taken from its source without importing it."""

import ast
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bvcore.errors import BvcoreError
from bvcore.files import digest


def _source_file(module: str, root: Path) -> Path | None:
    base = root.joinpath(*module.split("."))
    return next((path for path in (base / "__init__.py", base.with_suffix(".py")) if path.is_file()), None)


def _imports(tree: ast.AST, package: list[str]) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            parent = package[: len(package) + 1 - node.level] if node.level else []
            yield from (".".join(filter(None, [*parent, node.module, alias.name])) for alias in node.names)


def _meaning(node: Any) -> Any:
    """The syntax tree without docstrings, in a form that does not change with the version of Python."""
    if isinstance(node, list):
        return [_meaning(n) for n in node if not (isinstance(n, ast.Expr) and isinstance(n.value, ast.Constant))]
    if isinstance(node, ast.AST):
        fields = {name: _meaning(value) for name, value in ast.iter_fields(node) if value is not None and value != []}
        return [type(node).__name__, fields]
    return repr(node)


def code_fingerprint(arch: str) -> str:
    """Covers the network's module, and what that imports from the study's folder or from its own package."""
    module = arch.partition(":")[0]
    root = next((folder for folder in map(Path, (".", *sys.path)) if _source_file(module, folder)), None)
    if root is None:
        raise BvcoreError(f"there is no module {module}. Put {module.replace('.', '/')}.py in the study's folder.")
    meanings: dict[str, Any] = {}
    waiting = [module]
    while waiting:
        name = waiting.pop()
        parts = name.split(".")
        if len(parts) > 1:
            waiting.append(".".join(parts[:-1]))
        path = _source_file(name, root if parts[0] == module.split(".")[0] else Path())
        if path is None or name in meanings or parts[0] == "bvcore":
            continue
        try:
            tree = ast.parse(path.read_bytes())
        except SyntaxError as error:
            raise BvcoreError(f"{path}, line {error.lineno or 1}: {error.msg}. Mend the code there.") from None
        meanings[name] = _meaning(tree)
        waiting += _imports(tree, parts if path.name == "__init__.py" else parts[:-1])
    return digest(meanings)
