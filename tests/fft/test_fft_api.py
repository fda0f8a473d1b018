"""`jaxkernels.fft` beside `jax.numpy.fft`: arguments, result types, errors and routing."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.fft

import jaxkernels
from jaxkernels import fft
from jaxkernels._src.primitives.fft import irfft_by_hartley
from support import assert_trees_close, normal, on_gpu, seeded
from support.contract import reference

ONE_AXIS = [{}, {"n": 9, "norm": "ortho"}, {"n": 4, "axis": 1, "norm": "forward"}, {"axis": -4}]
TWO_AXES = [{}, {"s": (7, 4), "norm": "ortho"}, {"axes": (3, 0), "norm": "forward"}]
MANY_AXES = [
    {},
    {"s": [2, 5], "norm": "backward"},
    {"s": (3, 2, 8), "axes": (2, -1, 0), "norm": "ortho"},
    {"axes": [4, 1, 0, 2], "norm": "forward"},
]
FORMS = {
    **dict.fromkeys(["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"], ONE_AXIS),
    **dict.fromkeys(["fft2", "ifft2", "rfft2", "irfft2"], TWO_AXES),
    **dict.fromkeys(["fftn", "ifftn", "rfftn", "irfftn"], MANY_AXES),
}


def takes_reals(name):
    return name.startswith("rfft") or name == "ihfft"


def test_every_transform_is_ours_and_nothing_is_added():
    names = [name for name in dir(jnp.fft) if not name.startswith("_")]
    assert fft.__all__ == names
    for name in names:
        assert (getattr(fft, name) is not getattr(jnp.fft, name)) == (name in FORMS)


@pytest.mark.parametrize("name", FORMS)
def test_lengths_axes_and_norms(name):
    x = normal(seeded(name), (2, 3, 5, 4, 6), "float64" if takes_reals(name) else "complex128")
    program = jax.jit(lambda x: [getattr(fft, name)(x, **form) for form in FORMS[name]])
    expected = [getattr(scipy.fft, name)(x, **form) for form in FORMS[name]]
    assert_trees_close(program(x), expected, 1e-14)
    # Plain export takes the stock route.
    assert_trees_close(jax.export.export(program)(x).call(x), expected, 1e-14)


def test_irfft_ignores_the_imaginary_parts_at_zero_and_nyquist():
    np.testing.assert_array_equal(fft.irfft(np.array([1 + 5j, 2, 3 + 7j])), [2, -0.5, 0, -0.5])
    # cuFFT reads them at this length.
    x = np.full((3, 4097), 1 + 100j, np.complex64)
    assert_trees_close(fft.irfft(x), scipy.fft.irfft(x), 1e-5)


@pytest.mark.parametrize("n", [1, 2, 3, 4, 15, 16])
def test_the_irfft_of_other_platforms(n):
    x = normal(seeded(n), (3, 1, 1, n // 2 + 1), "complex128")
    x[1, ..., 0] = complex(2, np.nan)
    actual = jax.jit(irfft_by_hartley, static_argnums=(1, 2))(x, n, 1 / n)
    x[..., 0] = x[..., 0].real
    assert_trees_close(actual, scipy.fft.irfft(x, n), 1e-14)


def test_inverse_gives_no_negative_zero():
    x = jax.device_put(np.array([-1.0, 1.0]), jax.devices("cpu")[0])
    np.testing.assert_array_equal(np.angle(fft.ifft(x)), [0, np.pi])


def test_result_types_are_stocks():
    for name in "fft", "rfft", "irfft", "hfft", "ihfft":
        for dtype in "bool", "int8", "int32", "int64", "float32", "float64":
            x = jax.ShapeDtypeStruct((2, 5), dtype)
            with jax.numpy_dtype_promotion("standard"):
                expected = jax.eval_shape(getattr(jnp.fft, name), x)
            actual = jax.eval_shape(getattr(fft, name), x)
            assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_half_precision_is_computed_in_float32(dtype):
    def program(module, x):
        return module.fft(x), module.rfft(x), module.irfft(x)

    x = jnp.asarray(normal(seeded(dtype), (3, 10), "float32"), dtype)
    expected = reference(lambda x: program(jnp.fft, x.astype("float32")), x)
    assert_trees_close(program(fft, x), expected, 1e-6)


def test_empty_batches_and_no_axes():
    def program(module, empty, x):
        return (
            [fn(empty) for fn in (module.fft, module.rfft2, module.irfft)],
            [fn(x, axes=()) for fn in (module.fftn, module.rfftn, module.irfftn)],
            module.ifft(x, axis=None),
        )

    operands = np.zeros((0, 3, 4), "float32"), np.eye(2, dtype="float32")
    expected = reference(lambda *xs: program(jnp.fft, *xs), *operands)
    assert_trees_close(program(fft, *operands), expected, 1e-6)


@pytest.mark.parametrize(
    ("name", "arguments", "error", "message"),
    [
        ("fft", {"a": [1, 2]}, TypeError, "a must be an array"),
        ("rfft", {"a": np.ones(3, complex)}, ValueError, "a must be real"),
        ("fft", {"n": 0}, ValueError, "must be positive"),
        ("fft", {"n": 2.5}, TypeError, "static integers"),
        ("ifft", {"axis": 2}, ValueError, "axis 2 is out of bounds"),
        ("ifft", {"a": 1.0}, ValueError, "axis -1 is out of bounds"),
        ("hfft", {"axis": (0, 1)}, ValueError, "one integer"),
        ("fft", {"norm": "unit"}, ValueError, "'backward', 'ortho' or 'forward'"),
        ("fft2", {"axes": (0,)}, ValueError, "two axes"),
        ("fftn", {"axes": (1, -1)}, ValueError, "must not repeat"),
        ("fftn", {"s": (2, 2, 2)}, ValueError, "out of bounds"),
        ("irfftn", {"s": (2,), "axes": (0, 1)}, ValueError, "s and axes"),
    ],
)
def test_bad_arguments(name, arguments, error, message):
    with pytest.raises(error, match=f"{name}: .*{message}"):
        getattr(fft, name)(**{"a": np.ones((3, 4))} | arguments)


def test_a_symbolic_length_needs_n():
    spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape("2, length"), "float64")
    with pytest.raises(ValueError, match="static lengths"):
        jaxkernels.export.export(jax.jit(fft.fft))(spec)
    exported = jaxkernels.export.export(jax.jit(lambda x: fft.rfft(x, 6)))(spec)
    for length in 4, 9:
        x = normal(seeded(length), (2, length), "float64")
        assert_trees_close(exported.call(x), scipy.fft.rfft(x, 6), 1e-14)


@pytest.mark.parametrize(
    ("shape", "ours"),
    [
        ((1000, 251), True),
        ((4096,), True),
        ((8, 8192), True),
        ((8192,), False),
        ((8, 2**19), False),
    ],
)
def test_routing(shape, ours):
    x = jax.ShapeDtypeStruct(shape, "float32")
    kernel = "jaxkernels_rfft" if ours and not on_gpu() else None
    with jaxkernels.enabled(only="fft"):
        for module in fft, jnp.fft:
            (call,) = jaxkernels.explain(module.rfft, x)
            assert call.kernel == kernel and bool(call.reason) == (kernel is None)
            assert ("@jaxkernels_" in jax.jit(module.rfft).lower(x).as_text()) == bool(kernel)
