import pytest
import torch


@pytest.fixture(autouse=True)
def _restore_threads():
    """Numba starts OpenMP on every core. Threads that then wait for a busy core make later tests ten times slower."""
    usual = torch.get_num_threads()
    yield
    torch.set_num_threads(usual)
