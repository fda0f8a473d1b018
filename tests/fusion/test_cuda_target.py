"""The CUDA target for fused kernels, faced with calls that are made by hand."""

import functools

import cuda_support
import cuda_target_support
import jax
import numpy as np
import pytest

from jaxkernels._src.core import registry
from jaxkernels._src.fusion.cuda import encoding
from support import on_gpu

pytestmark = pytest.mark.any_jax

X = np.arange(1000.0)


@pytest.fixture
def triple(on_cuda, tmp_path_factory):
    if on_gpu():
        return cuda_target_support.triple
    build = functools.partial(cuda_support.build, tmp_path_factory.getbasetemp())
    return functools.partial(cuda_target_support.triple, build=build)


@pytest.mark.parametrize("launch", [(3, 64, 0), (10**6, 64, 1)], ids=["plain", "cooperative"])
def test_every_launch_starts_from_cleared_results(triple, launch):
    run = jax.jit(functools.partial(triple, launch=launch))
    for _ in range(3):
        tripled, runs = run(X)
        np.testing.assert_array_equal(tripled, 3 * X)
        assert runs == 1


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"version": np.int64(2)}, "has version 2, and this release of jaxkernels reads 1"),
        ({"ptx": b"// altered"}, "the call is damaged"),
        ({"threads": np.int64(2048)}, "threads must be from 1 to 1024"),
        ({"fewest_blocks": np.int64(4)}, "fewest_blocks must be from 0 to 3"),
        ({"buffer_bytes": np.array([8000, 8008, 4])}, "buffer 1 has 8000 bytes, .* expects 8008"),
        ({"buffer_bytes": np.array([8000, 8000])}, "an entry for each operand and result"),
        ({"cleared_bytes": np.array([8, 0, 4])}, "cleared_bytes must lie within the results"),
        ({"cleared_bytes": np.array([0, 0, 8])}, "cleared_bytes must lie within the results"),
        ({"launch": (10**6, 64, 10**6)}, "holds"),
    ],
)
def test_a_bad_call_is_refused(triple, changes, message):
    with pytest.raises(Exception, match=f"jaxkernels_fused_cuda: .*{message}"):
        jax.block_until_ready(triple(X, **changes))


def test_the_librarys_handler_asks_for_xlas_stream():
    """The emulator's does not, and on a GPU such a one would race with XLA's own kernels."""
    if encoding.TARGET not in registry.LIBRARIES["cuda"].targets:
        pytest.skip("the CUDA library was not built")
    entries = registry.read(registry.LIBRARY_FOLDER / "libjaxkernels_cuda.so")[1]
    (handler,) = (handler for target, handler in entries if target.name == encoding.TARGET)
    jax.ffi.register_ffi_target("fused_cuda_without_a_stream", handler, platform="Host")
    call = jax.ffi.ffi_call("fused_cuda_without_a_stream", jax.ShapeDtypeStruct(X.shape, X.dtype))
    with (
        jax.default_device(jax.devices("cpu")[0]),
        pytest.raises(Exception, match="Failed to get platform stream"),
    ):
        jax.block_until_ready(call(X))
