""".npy files as NumPy writes them pass through the runner unchanged."""

import io
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from runner_support import load_results, needs_plugin, run, write

from support import seeded

pytestmark = [needs_plugin, pytest.mark.any_jax]

DTYPES = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16"]
SHAPES = [(), (0,), (2, 0, 3), (5,), (3, 4), (2, 3, 1, 4), (1,) * 29 + (2, 3)]


def encoded(array, version):
    file = io.BytesIO()
    np.lib.format.write_array(file, array, version)
    return file.getvalue()


def samples():
    """Pairs of a file and its array."""
    rng, versions = seeded(), itertools.cycle([(1, 0), (2, 0), (3, 0)])
    for dtype, shape in itertools.product(map(np.dtype, DTYPES), SHAPES):
        # Any bits, NaNs and subnormal numbers included.
        bits = rng.integers(0, 2 if dtype.kind == "b" else 256, (*shape, dtype.itemsize), np.uint8)
        array = bits.view(dtype).reshape(shape)
        swapped = array.byteswap().view(dtype.newbyteorder())
        for stored, order in itertools.product([array, swapped], "CF"):
            yield encoded(stored.copy(order), next(versions)), array
    halves = np.arange(6).reshape(2, 3).astype(jnp.bfloat16)
    yield encoded(halves.copy("F"), None), halves
    yield encoded(np.uint8([0, 1, 7]).view(bool), None), np.array([False, True, True])
    python_2 = encoded(np.eye(2), None).replace(b"(2, 2), }  ", b"(2L, 2L), }")
    assert b"2L" in python_2
    yield python_2, np.eye(2)


def test_every_form(tmp_path):
    files, arrays = zip(*samples(), strict=True)
    module = jax.jit(lambda *xs: xs, keep_unused=True).lower(*arrays).as_text()
    inputs = [write(tmp_path / f"{i}.npy", file) for i, file in enumerate(files)]
    result = run(write(tmp_path / "module", module), *inputs, "--out", tmp_path / "a/b")
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
    for got, array in zip(load_results(tmp_path / "a/b"), arrays, strict=True):
        assert got.dtype == ("V2" if array.dtype == jnp.bfloat16 else array.dtype)
        assert (got.shape, got.tobytes()) == (array.shape, array.tobytes())
