"""The fingerprint of a user's network, taken from its source without importing it."""

import ast
import os
import re
import site
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from bvcore.errors import BvcoreError
from bvcore.files import digest, is_present, read_notes, write_notes


def _source_file(module: str, folders: Iterable[Path]) -> Path | None:
    bases = (folder.joinpath(*module.split(".")) for folder in folders)
    paths = (path for base in bases for path in (base / "__init__.py", base.with_suffix(".py")))
    return next(filter(Path.is_file, paths), None)


def _parsed(path: Path) -> ast.Module:
    try:
        return ast.parse(path.read_bytes())
    except SyntaxError as error:
        raise BvcoreError(f"{path}, line {error.lineno or 1}: {error.msg}. Mend the code there.") from None


def _exported(tree: ast.Module) -> list[str]:
    """``import *`` also loads the submodules that ``__all__`` names."""
    nodes = (node for line in tree.body if ast.unparse(line).startswith("__all__") for node in ast.walk(line))
    return [node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)]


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
        if fields.get("is_lazy") == "0":  # of each import, from Python 3.15
            del fields["is_lazy"]
        return [type(node).__name__, fields]
    return repr(node)


def _inside_the_study(folders: Iterable[str | Path]) -> list[Path]:
    """Those that lie or are linked there, and hold no installed packages."""

    def is_inside(folder: Path) -> bool:
        plain = Path(os.path.normpath(folder.absolute()))
        on_the_way = plain.parents if plain.resolve() == folder.resolve() else ()  # link/.. leads elsewhere
        return any(step.resolve().is_relative_to(Path.cwd()) for step in (folder, *on_the_way))

    found = filter(Path.is_dir, map(Path, folders))
    return [folder for folder in found if is_inside(folder) and not any(folder.glob("*.dist-info"))]


def _mapped_folders() -> list[str]:
    """Without a src/ folder, setuptools' editable installs use a finder of their own, and not the path."""
    finders = [module for name, module in sys.modules.copy().items() if name.startswith("__editable__")]
    return [str(Path(path).parent) for finder in finders for path in getattr(finder, "MAPPING", {}).values()]


def _search_path() -> Iterator[str]:
    """As Python starts with it, from ``PYTHONPATH`` and ``pip install -e``. Snakemake adds to ``sys.path``."""
    yield from os.environ.get("PYTHONPATH", "").split(os.pathsep)
    for folder in (site.getusersitepackages(), *site.getsitepackages()):
        for file in sorted(Path(folder).glob("[!.]*.pth")):
            yield from (line for line in file.read_text("utf-8-sig", "replace").splitlines() if line.startswith("/"))


def _added_to_the_path(tree: ast.AST, own_folder: Path) -> list[Path]:
    """If a module touches ``sys.path``: the folders that its strings lead to, from its own or from the study's."""
    if not re.search(r"sys\.path|from sys import|addsitedir", ast.unparse(tree)):
        return []
    texts = [node.value for node in ast.walk(tree) if isinstance(node, ast.Constant) and isinstance(node.value, str)]
    folders = _inside_the_study([".", own_folder, *texts])
    for folder in folders:
        reached = _inside_the_study(f"{folder}/{text}" for text in texts)
        folders += (new for new in reached if not any(map(new.samefile, folders)))
    return folders


def _require_known_helpers(helpers: dict[str, str], unfound: set[str], note: Path) -> None:
    """A helper that drops out of the fingerprint, as when a shell lacks ``PYTHONPATH``, would rename every model."""
    known = read_notes(note)
    for name, file in known.items():
        if name in unfound and is_present(Path(file)):
            raise BvcoreError(
                f"it imports {name}, which came from {file} before. The path no longer leads there, so every model "
                f"would train again. Mend PYTHONPATH or the pip install -e or, if that is meant, delete {note}."
            )
    if helpers != known:
        write_notes(note, helpers)


def code_fingerprint(arch: str, cache: Path | None = None) -> str:
    """Covers the network's module, and what that imports from the study's folder or from its own package."""
    module = arch.partition(":")[0]
    importable = map(Path, (".", *sys.path, *_mapped_folders()))
    root = next((folder for folder in importable if _source_file(module, [folder])), None)
    if root is None:
        raise BvcoreError(f"there is no module {module}. Put {module.replace('.', '/')}.py in the study's folder.")
    meanings: dict[str, Any] = {}
    helpers: dict[str, str] = {}
    folders = [Path(), *_inside_the_study([root, *_search_path(), *_mapped_folders()])]
    waiting, elsewhere = [module], set()
    while waiting:
        name = waiting.pop()
        parts = name.split(".")
        if len(parts) > 1:
            waiting.append(".".join(parts[:-1]))
        if name in meanings or parts[0] == "bvcore":
            continue
        searched = [root] if parts[0] == module.split(".")[0] else folders
        if name.endswith(".*") and (package := _source_file(name[:-2], searched)) and package.name == "__init__.py":
            waiting += (name[:-1] + each for each in _exported(_parsed(package)) if each != "*")
        if not (path := _source_file(name, searched)):
            elsewhere.add(name)
            continue
        meanings[name] = _meaning(tree := _parsed(path))
        if searched is folders:
            helpers[name] = os.path.relpath(path.resolve())
        if added := _added_to_the_path(tree, path.parent):
            folders += added
            waiting += elsewhere
        waiting += _imports(tree, parts if path.name == "__init__.py" else parts[:-1])
    if cache:
        _require_known_helpers(helpers, elsewhere - set(meanings), cache / f"{digest(module)}.json")
    return digest(meanings)
