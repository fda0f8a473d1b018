"""The cosine and sine transforms, beside SciPy's."""

import itertools

import jax
import jax.scipy.fft
import numpy as np
import pytest
import scipy.fft

import jaxkernels
from jaxkernels._src.core import registry
from jaxkernels._src.primitives.fallbacks import stock_dct
from jaxkernels.scipy import fft
from support import assert_trees_close, each_dtype, normal, seeded, to_numpy, wide
from support.contract import assert_members_independent, like_stock

pytestmark = pytest.mark.usefixtures("unoptimized")
KINDS = list(itertools.product(("dct", "dst"), (1, 2, 3, 4)))
each_kind = pytest.mark.parametrize(("name", "type"), KINDS)


def assert_accurate(actual, expected):
    error = np.linalg.norm(actual - expected, axis=-1) / np.linalg.norm(expected, axis=-1)
    assert error.max() <= 2 * np.finfo(actual.dtype).eps * (2 + np.log2(actual.shape[-1]))


@pytest.mark.kernel
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@each_kind
def test_lengths_of_each_parity_and_method(name, type, dtype):
    lengths = [*range(1 + ((name, type) == ("dct", 1)), 11), 16, 45, 97, 128, 226, 286, 300, 1031]
    signals = [normal(seeded(n), (19, n), dtype) for n in lengths]
    results = jax.jit(lambda xs: [getattr(fft, name)(x, type) for x in xs])(signals)
    for x, y in zip(signals, to_numpy(results), strict=True):
        assert_accurate(y, getattr(scipy.fft, name)(wide(x), type))


@pytest.mark.kernel
@pytest.mark.parametrize("shape", [(30_001, 6), (3, 2000), (1, 4096)])
def test_many_short_lines_and_few_long_ones(shape):
    x = normal(seeded(shape), shape, "float32")
    assert_accurate(np.asarray(jax.jit(fft.dct)(x)), scipy.fft.dct(wide(x)))


@each_kind
def test_every_norm_and_its_inverse_and_transpose(name, type):
    x, y = normal(seeded(), (2, 3, 7), "float64")
    options = [
        {"type": type, "norm": norm, "orthogonalize": orthogonalize}
        for norm in (None, "backward", "ortho", "forward")
        for orthogonalize in (None, True, False)
    ]

    def transforms(module, x):
        return [getattr(module, i + name)(x, **given) for i in ("", "i") for given in options]

    assert_trees_close(jax.jit(lambda x: transforms(fft, x))(x), transforms(scipy.fft, x), 1e-14)
    pulled = jax.jit(jax.grad(lambda x: sum((z * y).sum() for z in transforms(fft, x))))(x)
    assert_trees_close(pulled, y @ sum(transforms(scipy.fft, np.eye(7))).T, 1e-14)


@each_kind
def test_the_fallback(name, type):
    lengths = [n for n in (1, 2, 3, 8, 33) if (name, type, n) != ("dct", 1, 1)]
    signals = [normal(seeded(n), (2, n), "float32") for n in lengths]
    results = jax.jit(lambda xs: [stock_dct.by_fft(x, type, name == "dst") for x in xs])(signals)
    for x, y in zip(signals, to_numpy(results), strict=True):
        x = wide(x)
        x[:, {("dct", 1): [0, -1], ("dct", 3): [0], ("dst", 3): [-1]}.get((name, type), [])] *= 2
        assert_accurate(y, getattr(scipy.fft, name)(x, type) / 2)


@pytest.mark.kernel
@each_dtype
def test_several_axes_cropped_and_padded(dtype):
    x = normal(seeded(), (5, 3, 6, 21), dtype)
    calls = [
        ("dctn", {}),
        ("idctn", {"type": 1, "s": (4, 9)}),
        ("dstn", {"type": 3, "s": (-1, 2), "axes": (3, 0), "norm": "ortho"}),
        ("idstn", {"type": 4, "axes": 1, "s": 5}),
        ("dct", {"n": 8, "axis": -3}),
    ]
    results = jax.jit(lambda x: [getattr(fft, name)(x, **given) for name, given in calls])(x)
    expected = [getattr(scipy.fft, name)(wide(x), **given).astype(dtype) for name, given in calls]
    assert_trees_close(results, expected, 20 * np.finfo(dtype).eps)


@pytest.mark.kernel
def test_lines_do_not_depend_on_their_neighbours():
    x = normal(seeded(), (21, 5, 12), "float32")
    assert_members_independent(jax.jit(lambda x: fft.dctn(x, axes=(1, 2))), x)


def test_one_long_transform():
    x = normal(seeded(), (2**14 + 1,), "float64")
    assert not jaxkernels.explain(fft.idct, x)[0].kernel
    assert_accurate(np.asarray(fft.idct(x)), scipy.fft.idct(x))


@pytest.mark.skipif(not registry.LIBRARIES["cuda"].targets, reason="needs the CUDA library")
@pytest.mark.parametrize(("n", "ours"), [(127, True), (1000, True), (131, False), (2**14, False)])
def test_a_saved_cuda_module_leaves_awkward_lengths_to_cufft(n, ours, tmp_path):
    x = jax.ShapeDtypeStruct((3, n), "float64")
    exported = jaxkernels.export.export(jax.jit(fft.dct), platforms=["cuda"])(x)
    jaxkernels.export.save(exported, tmp_path / "module")
    assert ("@jaxkernels_dct" in exported.mlir_module()) == ours


@pytest.mark.unfused
def test_enable_reaches_jaxs_functions():
    x, before = normal(seeded(), (4, 6), "float64"), jax.scipy.fft.dctn

    def served(**options):
        with jaxkernels.enabled(**options), like_stock():
            assert_trees_close(jax.scipy.fft.dctn(x), scipy.fft.dctn(x), 1e-14)
            calls = jaxkernels.explain(lambda x: jax.scipy.fft.dctn(x), x)
        return "dct" in [call.operation for call in calls]

    assert served() and not served(exclude="fft")
    assert jax.scipy.fft.dctn is before


def test_errors_name_their_cause():
    x = np.ones((2, 1))
    for error, message, call in [
        (ValueError, "type must be 1, 2, 3 or 4, got 5", lambda: fft.dct(x, 5)),
        (ValueError, "type 1 needs at least two points", lambda: fft.idct(x, 1)),
        (ValueError, "norm must be", lambda: fft.dst(x, norm="unit")),
        (ValueError, "lengths must be positive", lambda: fft.dct(x, n=-1)),
        (ValueError, "axis 2 is out of bounds", lambda: fft.dct(x, axis=2)),
        (ValueError, "must not repeat", lambda: fft.dctn(x, axes=(0, -2))),
        (TypeError, "must hold static integers", lambda: fft.dstn(x, s=(1.5,))),
        (TypeError, "x must be an array", lambda: fft.dct([1, 2])),
    ]:
        with pytest.raises(error, match=message):
            call()
