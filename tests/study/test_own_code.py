import ast
import shutil
import sys
from types import SimpleNamespace

import pytest

from bvcore.errors import BvcoreError
from bvcore.study.own_code import code_fingerprint
from tests.study_folder import StudyFolder


def test_a_networks_fingerprint_follows_its_code_and_imports_but_not_its_comments(study):
    def fingerprint(main, helper):
        (study.path / "mine.py").write_text(main)
        (study.path / "blocks.py").write_text(helper)
        return code_fingerprint("mine:build")

    main, helper = "from blocks import Block\ndef build(*a): return Block(1)\n", "Block = int\n"
    original = fingerprint(main, helper)
    assert fingerprint(f'"""Mine."""\n# a note\n{main}'.replace("\n", "\r\n"), helper) == original
    assert fingerprint(main.replace("1", "2"), helper) != original
    assert fingerprint(main, "Block = float\n") != original


RELEASED = """
import math
from torch import nn
class Net[T](nn.Linear):
    @property
    def name(self, *sizes: int, gain=-0.5, **rest) -> str:
        with open(b"x") as file:
            return f"{self!r:>{4}} {[size for size in sizes[1:] if size]} { {**rest} }"
build = lambda width, /, shape, outputs=None: Net(math.prod(shape), outputs)
"""


@pytest.mark.parametrize("imports_gain", [(), ("is_lazy",)])
def test_a_newer_python_renames_no_model(study, monkeypatch, imports_gain):
    for kind in (ast.Import, ast.ImportFrom):
        monkeypatch.setattr(kind, "_fields", (*kind._fields, *imports_gain))
        monkeypatch.setattr(kind, "is_lazy", 0, raising=False)
    (study.path / "mine.py").write_text(RELEASED)
    assert code_fingerprint("mine:build") == "10697af99aeb"


@pytest.mark.parametrize(
    ("main", "python_path"),
    [
        ("import sys\nsys.path.insert(0, 'src/lib')", ""),
        ("import sys\nHERE = Path(__file__).parent / 'src'\nsys.path.append(str(HERE / 'lib'))", ""),
        ("import sys\nsys.path += [dirname(__file__) + '/src/lib']", ""),
        ("from sys import path\npath.append('src/lib')", ""),
        ("import site\nsite.addsitedir('src/lib')", ""),
        ("import paths", ""),
        ("", "src/lib"),
    ],
)
def test_it_follows_imports_from_folders_that_are_put_on_the_path(study, monkeypatch, main, python_path):
    monkeypatch.setenv("PYTHONPATH", python_path)
    (folder := study.path / "src/lib").mkdir(parents=True)
    (study.path / "paths.py").write_text("import sys\nsys.path.append('src/lib')")
    (study.path / "mine.py").write_text(f"{main}\nimport blocks")

    def fingerprint(file, text):
        (folder / file).write_text(text)
        return code_fingerprint("mine:build")

    assert fingerprint("blocks.py", "A = 1") != fingerprint("blocks.py", "A = 2") == fingerprint("unused.py", "")


def test_it_follows_a_star_to_the_submodules_that_it_loads(study):
    (package := study.path / "parts").mkdir()
    (package / "__init__.py").write_text('__all__ = ["blocks"]')
    (study.path / "mine.py").write_text("from parts import *")

    def fingerprint(file, text):
        (package / file).write_text(text)
        return code_fingerprint("mine:build")

    assert fingerprint("blocks.py", "A = 1") != fingerprint("blocks.py", "A = 2") == fingerprint("unused.py", "")


@pytest.mark.parametrize(("place", "followed"), [("src", True), ("../elsewhere", False)])
@pytest.mark.parametrize("by_finder", [False, True])
def test_it_follows_an_editable_install_within_the_study(study, monkeypatch, tmp_path, place, followed, by_finder):
    (folder := (study.path / place).resolve()).mkdir()
    if by_finder:
        monkeypatch.setitem(sys.modules, "__editable___lab", SimpleNamespace(MAPPING={"blocks": folder / "blocks"}))
    else:
        (tmp_path / "__editable__.lab.pth").write_text(f"{folder}\n")
        monkeypatch.setattr("site.getsitepackages", lambda: [str(tmp_path)])
    (study.path / "mine.py").write_text("import blocks")
    fingerprints = {(folder / "blocks.py").write_text(text) and code_fingerprint("mine:build") for text in ("a", "b")}
    assert len(fingerprints) == 1 + followed


@pytest.mark.parametrize(
    ("main", "python_path"),
    [("", "linked/src"), ("import os, sys\nsys.path.append(os.path.join('linked', 'src'))", "")],
)
def test_it_follows_imports_from_below_a_link(study, monkeypatch, tmp_path, main, python_path):
    (folder := tmp_path / "lab/src").mkdir(parents=True)
    (study.path / "linked").symlink_to(folder.parent)
    (folder / "linked").symlink_to(".")
    monkeypatch.setenv("PYTHONPATH", python_path)
    (study.path / "mine.py").write_text(f"{main}\nimport blocks")
    assert len({(folder / "blocks.py").write_text(text) and code_fingerprint("mine:build") for text in "ab"}) == 2


def test_a_link_does_not_draw_its_neighbours_into_the_study(study, tmp_path):
    for name in ("data", "common"):
        (tmp_path / name).mkdir()
    (study.path / "data").symlink_to(tmp_path / "data")
    (study.path / "mine.py").write_text("import sys\nsys.path.append('../common')\nimport blocks\nDATA = 'data'")
    assert (
        len({(tmp_path / "common/blocks.py").write_text(text) and code_fingerprint("mine:build") for text in "ab"}) == 1
    )


def test_a_helper_that_the_path_no_longer_leads_to_renames_no_model(study, monkeypatch, tmp_path):
    (study.path / "src").mkdir()
    (study.path / "src/blocks.py").write_text("A = 1")
    (study.path / "mine.py").write_text("import blocks")
    monkeypatch.setenv("PYTHONPATH", str(study.path / "src"))
    original = study.write(arch="mine:build").open().facts.code

    copy = StudyFolder(shutil.copytree(study.path, tmp_path / "copy"))
    with pytest.raises(BvcoreError, match=r"imports blocks, which came from src/blocks\.py"):
        copy.open()
    monkeypatch.setenv("PYTHONPATH", str(copy.path / "src"))
    assert copy.open().facts.code == original

    (study.path / "src/blocks.py").unlink()
    assert study.open().facts.code != original
