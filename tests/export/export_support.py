"""Running a module, in JAX and in the runner."""

import importlib.util
import tempfile
from pathlib import Path

import jax
import numpy as np
import pytest
from runner.runner_support import load_results, needs_plugin, run, save_inputs, write

from jaxkernels import export
from jaxkernels._src.core import registry
from support import to_numpy

HERE = Path(__file__).parent

needs_cuda_library = pytest.mark.skipif(
    not registry.LIBRARIES["cuda"].targets, reason="the CUDA library was not built"
)
needs_flatbuffers = pytest.mark.skipif(
    not importlib.util.find_spec("flatbuffers"), reason="JAX serialises with flatbuffers"
)


def in_jax(module, *inputs):
    with tempfile.TemporaryDirectory() as folder:
        function = export.load(write(Path(folder, "module"), module))
    # Compiling takes most of these tests' time.
    quickly = jax.jit(function, compiler_options={"xla_backend_optimization_level": 0})
    return to_numpy(jax.tree.leaves(quickly(*inputs)))


def in_runner(module, *inputs):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        files = save_inputs(folder, inputs)
        result = run(write(folder / "module", module), *files, "--out", folder / "out")
        assert result.returncode == 0, result.stderr
        return load_results(folder / "out")


each_engine = pytest.mark.parametrize(
    "engine", [in_jax, pytest.param(in_runner, marks=needs_plugin)]
)


def arrays(archive, prefix):
    """The inputs ("in") or outputs ("out") in an .npz file."""
    count = sum(name.startswith(f"{prefix}_") for name in archive)
    return [archive[f"{prefix}_{i}"] for i in range(count)]


def assert_same(actual, expected):
    """Within 200 eps of each array's largest entry, and exact for integers."""
    assert len(actual) == len(expected)
    for position, (x, y) in enumerate(zip(actual, map(np.asarray, expected), strict=True)):
        assert (x.shape, x.dtype) == (y.shape, y.dtype), position
        eps = np.finfo(y.dtype).eps if y.dtype.kind in "fc" else 0
        bound = 200 * eps * np.abs(y).max(initial=0)
        np.testing.assert_allclose(x, y, 0, bound, equal_nan=False, err_msg=f"result {position}")
