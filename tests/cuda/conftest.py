import jax
import pytest

import support


@pytest.fixture
def cuda_kernels():
    """For tests that lower again what others have lowered."""
    if not (support.on_gpu() or support.EMULATING):
        pytest.skip("needs a GPU, or --emulate-cuda")
    jax.clear_caches()
    yield
    jax.clear_caches()
