"""A user's operations, built with the installed package and the system's own CMake."""

import shutil

import jax
import numpy as np
import pytest
from test_cmake_package import CMAKE, cmake, configure

import jaxkernels
from support import normal, on_gpu, seeded, wide
from support.process import ROOT

pytestmark = [pytest.mark.skipif(not CMAKE, reason="needs the system's CMake"), pytest.mark.any_jax]

PROJECT = """
cmake_minimum_required(VERSION 3.25)
set(CMAKE_CUDA_ARCHITECTURES {architecture})
project(mine CXX {cuda})
find_package(jaxkernels CONFIG REQUIRED)
add_library(mine MODULE handler.cc)
jaxkernels_add_operations(mine {cuda} operations.cc)
target_compile_features(mine PRIVATE cxx_std_17)
"""
HANDLER = """
#include "jaxkernels/extend.h"
static xla::ffi::Error Nothing() { return {}; }
XLA_FFI_DEFINE_HANDLER(kNothing, Nothing, xla::ffi::Ffi::Bind());
JAXKERNELS_REGISTER(Host, "test_beside_operations", kNothing);
"""


@pytest.fixture(scope="module")
def targets(tmp_path_factory):
    folder, cuda = tmp_path_factory.mktemp("operations"), "CUDA" if shutil.which("nvcc") else ""
    if on_gpu() and not cuda:
        pytest.skip("needs nvcc")
    architecture = "native" if on_gpu() else "75-virtual"
    (folder / "CMakeLists.txt").write_text(PROJECT.format(cuda=cuda, architecture=architecture))
    (folder / "handler.cc").write_text(HANDLER)
    shutil.copy(ROOT / "tests/extend/operations.cc", folder)
    configure(folder, folder / "build")
    cmake("--build", folder / "build", "--parallel", 4)
    return jaxkernels.extend.load_library(folder / "build/libmine.so")


def test_operations(targets):
    """One test, since each worker that ran a part would build the library."""
    assert {"test_centre", "test_beside_operations"} <= {target.name for target in targets}
    centre = jaxkernels.extend.kernel("test_centre")
    # On a GPU: a thread each, narrow teams, wide ones, and the workspace.
    for batch, m, n in (77, 3, 4), (9001, 20, 17), (5, 70, 9), (1, 300, 200), (0, 2, 2):
        for dtype in "float32", "complex128":
            rng = seeded(batch, dtype)
            x, w = normal(rng, (batch, m, n), dtype), rng.integers(1, 4, n, np.int32)
            y, total, largest, count = centre(x, w, passes=2)
            expected = wide(x)
            for _ in range(2):
                expected = (expected - expected.mean(-1, keepdims=True)) * w
            tolerance = {"atol": 1000 * np.finfo(dtype).eps * m, "rtol": 0}
            np.testing.assert_allclose(y, expected, **tolerance)
            np.testing.assert_allclose(total, expected[..., 0].sum(-1).conj(), **tolerance)
            np.testing.assert_allclose(largest, np.abs(expected[..., 0]).max(-1), **tolerance)
            np.testing.assert_array_equal(count, (np.asarray(y)[..., 0].real > 0).sum(-1))

    with pytest.raises(Exception, match="the operation leaves a result without an array"):
        jax.block_until_ready(jaxkernels.extend.kernel("test_forgetful")(np.ones(3, np.float32)))

    if shutil.which("nvcc"):
        function = jax.jit(lambda x, w: centre(x, w, passes=1))
        operands = np.ones((2, 300, 200), np.float32), np.ones(200, np.int32)
        module = jaxkernels.export.export(function, platforms=["cuda"])(*operands).mlir_module()
        assert f"x{2 * (300 * 201 * 4)}xui8>" in module
