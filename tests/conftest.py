import importlib.util
import os
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

from tests.study_folder import StudyFolder

settings.register_profile("seeded", derandomize=True, max_examples=30, deadline=None, database=None)
settings.load_profile("seeded")
os.environ.setdefault("OMP_NUM_THREADS", "1")  # the tests already run side by side
SHARED = tempfile.TemporaryDirectory()
os.environ.setdefault("NUMBA_CACHE_DIR", f"{SHARED.name}/kernels")  # and their workers and jobs compile each once
os.environ.setdefault("FINISHED_STUDIES", SHARED.name)
if not shutil.which("nvidia-smi"):
    os.environ["TRITON_INTERPRET"] = "1"  # runs GPU kernels on the CPU, if set before Triton is imported
if not importlib.util.find_spec("triton"):  # it comes only with torch's builds for GPUs
    collect_ignore = ["training/test_gpu_kernels.py"]


def pytest_collection_modifyitems(items):
    """The paper's rehearsal takes minutes, and at the end the other workers would wait for it."""
    items.sort(key=lambda item: item.path.name != "test_paper.py")


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("BVCORE_DATA_DIR"):
        pytest.skip("BVCORE_DATA_DIR does not name a folder with the real data sets")
    return Path(os.environ["BVCORE_DATA_DIR"])


@pytest.fixture
def study(tmp_path, monkeypatch):
    """An empty study folder, which is also the working directory."""
    folder = StudyFolder(tmp_path / "study")
    monkeypatch.chdir(folder.path)
    return folder
