"""Comparing a program fused and unfused."""

import jax
import numpy as np
import pytest

import jaxkernels

TARGET = "jaxkernels_fused"
on_the_cpu = pytest.mark.skipif(
    f"{jax.default_backend() != 'cpu'} or config.getoption('--fuse-on-emulator')",
    reason="it tests the CPU's back end",
)


def assert_close(actual, expected, tolerance=1e-9):
    for x, y in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        x, y = np.asarray(x), np.asarray(y)
        assert (x.shape, x.dtype) == (y.shape, y.dtype)
        if x.dtype.kind in "fc":
            scale = np.abs(y[np.isfinite(y)]).max(initial=1)
            np.testing.assert_allclose(x, y, rtol=0, atol=tolerance * scale)
        else:
            np.testing.assert_array_equal(x, y)


def compare(function, *arguments, fuse="always", tolerance=1e-9):
    """Returns the fused program's text."""
    traced = jax.jit(function).trace(*arguments)
    with jaxkernels.enabled(fuse=False):
        expected = traced.lower().compile()(*arguments)
    with jaxkernels.enabled(fuse=fuse):
        lowered = traced.lower()
        assert_close(lowered.compile()(*arguments), expected, tolerance)
    return lowered.as_text()


def regions(function, *arguments, fuse="always"):
    """Those that are fused."""
    with jaxkernels.enabled(fuse=fuse):
        return [
            each for each in jaxkernels.explain(function, *arguments).regions if not each.reason
        ]


def assert_one_kernel(function, *arguments, lockstep=False, tolerance=1e-9):
    """All its loops are in one kernel, which gives XLA's results."""
    text = compare(function, *arguments, tolerance=tolerance)
    assert TARGET in text
    assert "stablehlo.while" not in text
    assert [each.lockstep for each in regions(function, *arguments) if each.loops] == [lockstep]
