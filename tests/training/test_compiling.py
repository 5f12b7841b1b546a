"""The CPU kernels that jobs leave for each other."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

from bvcore.training.fusion.cpu.parallel import in_parallel
from tests.study_folder import CHECKOUT, assert_same_logits

MULTIPLY = """
import sys
import numpy as np
from bvcore.training.fusion.cpu.compiling import inner
from bvcore.training.fusion.cpu.parallel import in_parallel

def multiplying(factor):
    multiply = inner(lambda x: x * factor)

    @in_parallel
    def kernel(task, values):
        values[task] = multiply(values[task])

    return kernel

for factor in map(int, sys.argv[1:]):
    kernel = multiplying(factor)
    for dtype in (np.int64, np.float32, np.int64):
        kernel(3, values := np.arange(3, dtype=dtype))
        assert values.tolist() == [0, factor, 2 * factor], (factor, values)
"""


def stamps(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*.nb[ic]")}


@pytest.fixture
def multiply(tmp_path):
    """Starts a process for each list of factors, all at once."""

    def run(*lists, cwd=CHECKOUT, **variables):
        environment = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path / "kernels"), **variables}
        commands = ([sys.executable, "-W", "error", "-c", MULTIPLY, *map(str, factors)] for factors in lists)
        processes = [subprocess.Popen(command, cwd=cwd, env=environment) for command in commands]
        assert {process.wait() for process in processes} == {0}
        return stamps(tmp_path / "kernels")

    return run


def test_kernels_that_differ_only_in_a_constant_are_kept_apart(multiply):
    written = multiply([2], [3], [3])
    assert written
    assert multiply([3, 2]) == written
    assert multiply([5, 2, 3]).items() > written.items()


@pytest.mark.slow
def test_a_damaged_file_only_costs_time(multiply):
    sizes = {path: path.stat().st_size for path in sorted(multiply([2]))}
    for number, (path, size) in enumerate(sizes.items()):
        if number % 3:
            os.truncate(path, number % 2 * size // 2)
    multiply([2])
    assert multiply([2]).keys() == sizes.keys()
    assert all(path.stat().st_size > size / 2 for path, size in sizes.items())


def test_a_kernel_does_not_round_a_float_because_it_first_got_an_int():
    @in_parallel
    def put(task, values, value):
        values[task] = value

    for value in (1, 0.5, True, 2):
        put(1, values := np.zeros(1), value)
        assert values[0] == value


def test_nothing_is_reused_on_another_cpu_or_after_an_edit(multiply, tmp_path):
    copy = shutil.copytree(CHECKOUT / "bvcore", tmp_path / "bvcore")
    first = multiply([2], cwd=tmp_path)
    assert len(multiply([2], cwd=tmp_path, NUMBA_CPU_NAME="generic")) == 2 * len(first)
    with (copy / "training/fusion/cpu/vectors.py").open("a") as source:
        source.write("# edited\n")
    assert len(multiply([2], cwd=tmp_path)) == 3 * len(first)


@pytest.mark.slow
def test_a_studys_jobs_share_their_kernels_and_get_the_same_bits_from_them(study):
    del study.env["NUMBA_CACHE_DIR"]
    study.write(train_size=32, training={"epochs": 3750, "batch_size": 8})
    study.trains("results/main/width-2/decomposition.csv")
    compiled, logits = stamps(study.path / "results/.cache/compiled"), study.logits()
    assert compiled
    assert "Warning" not in study.output
    assert study.trains("results/main/width-2/decomposition.csv", "--forcerun", "train")
    assert stamps(study.path / "results/.cache/compiled") == compiled
    assert_same_logits(study.logits(), logits)
