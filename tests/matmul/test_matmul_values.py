"""`matmul` against double precision. On a GPU, these sizes go to cuBLASLt."""

import itertools
from unittest import mock

import jax.numpy as jnp
import numpy as np
import pytest
from matmul_support import TARGET, as_program, assert_matches, draw, eps, run, runs_target

import jaxkernels
from jaxkernels._src.routing import cublaslt
from support import seeded, to_numpy, wide

# With rows that are well aligned, and with odd ones: cuBLASLt has other kernels for each.
ALIGNED, ODD = (144, 64, 160), (131, 37, 133)
TYPES = [
    ("float16", "float16"),
    ("float16", "float32"),
    ("bfloat16", "bfloat16"),
    ("bfloat16", "float32"),
    ("float32", "float32"),
    ("float64", "float64"),
    ("complex64", "complex64"),
    ("complex128", "complex128"),
    ("int8", "int32"),
]
each_type = pytest.mark.parametrize(("dtype", "result"), TYPES)
TF32_EPS = 2.0**-10

pytestmark = pytest.mark.any_jax


def run_large(calls):
    """Uses cuBLASLt, if there is one, even where XLA's product is faster."""
    program, traced = as_program(calls)
    with mock.patch.object(cublaslt, "_why_slower", return_value=None):
        lowered = program.lower(traced)
    text = lowered.as_text()
    assert not runs_target() or (TARGET in text and "dot_general" not in text)
    return to_numpy(lowered.compile()(traced))


def product(rng, dtype, result, sides, batch=(), trans_a="N", trans_b="N"):
    m, k, n = sides
    return {
        "a": draw(rng, (*batch, m, k) if trans_a == "N" else (*batch, k, m), dtype, k**-0.5),
        "b": draw(rng, (*batch, k, n) if trans_b == "N" else (*batch, n, k), dtype),
        "trans_a": trans_a,
        "trans_b": trans_b,
        "preferred_element_type": result,
    }


def epilogues(rng, result, shape):
    """Each activation with and without a bias, and each way to give alpha, beta and c."""
    kind = jnp.dtype(result).kind
    alpha, beta = {"i": (3, -2), "c": (0.5 - 1j, 0.25j)}.get(kind, (0.75, -1.5))
    activations = {"i": [None, "relu"], "c": [None]}.get(kind, [None, "relu", "gelu"])
    bias, c = draw(rng, shape[-1:], result), draw(rng, shape, result)
    for activation in activations:
        yield {"activation": activation, "alpha": alpha}
        yield {"activation": activation, "bias": bias}
    last = {"activation": activations[-1]}
    yield last | {"bias": bias, "c": c, "alpha": alpha, "beta": beta}


def traced(call, *names):
    return call | {name: jnp.asarray(call[name]) for name in names}


@each_type
def test_transposes(dtype, result):
    rng = seeded(dtype, result)
    pairs = itertools.product("NTC" if dtype.startswith("complex") else "NT", repeat=2)
    calls = [
        product(rng, dtype, result, sides, batch, *pair)
        for pair in pairs
        for sides, batch in ((ALIGNED, ()), (ODD, (2,)))
    ]
    for x, call in zip(run_large(calls), calls, strict=True):
        assert x.dtype == result
        assert_matches(x, call)


@each_type
@pytest.mark.parametrize(("sides", "batch"), [(ALIGNED, ()), (ODD, (2,))])
def test_epilogues(dtype, result, sides, batch):
    rng = seeded(dtype, result, sides)
    plain, shape = product(rng, dtype, result, sides, batch), (*batch, sides[0], sides[2])
    calls = [plain | epilogue for epilogue in epilogues(rng, result, shape)]
    calls += [traced(calls[0], "alpha"), traced(calls[-1], "beta")]
    if batch:
        calls.append(calls[-1] | {"bias": draw(rng, (*batch, 1, sides[2]), result)})
    for x, call in zip(run_large(calls), calls, strict=True):
        assert x.dtype == result
        assert_matches(x, call)


@pytest.mark.parametrize(
    ("dtype", "precision", "read", "summed"),
    [
        ("float16", "F16_F16_F16", 0, eps("float16")),
        ("float32", "F16_F16_F16", eps("float16"), eps("float16")),
        ("bfloat16", "BF16_BF16_F32", 0, None),
        *[
            (dtype, precision, read, None)
            for dtype in ("float32", "complex64")
            for precision, read in [
                ("default", TF32_EPS),
                ("TF32_TF32_F32", TF32_EPS),
                ("F16_F16_F32", eps("float16")),
                ("BF16_BF16_F32", eps(jnp.bfloat16)),
                ("F32_F32_F32", 0),
            ]
        ],
        ("float32", "F64_F64_F64", 0, eps("float64")),
        ("float64", "F32_F32_F32", eps("float32"), eps("float32")),
    ],
)
def test_compute_types(dtype, precision, read, summed):
    rng = seeded(dtype, precision)
    plain = product(rng, dtype, dtype, ALIGNED) | {"precision": precision}
    fused = plain | list(epilogues(rng, dtype, (ALIGNED[0], ALIGNED[2])))[-1]
    calls = [plain, fused, traced(fused, "alpha", "beta")]
    for x, call in zip(run_large(calls), calls, strict=True):
        assert x.dtype == dtype
        assert_matches(x, call, read=read, summed=summed)


@pytest.mark.parametrize("dtype", ["bfloat16", "float32", "complex128"])
def test_small_and_broadcast(dtype):
    rng = seeded(dtype)
    shapes = [
        # a, b, c, bias
        ((7, 3, 4), (7, 4, 5), (7, 3, 5), (5,)),
        ((2, 1, 3, 4), (6, 4, 5), (3, 1), (2, 1, 1, 5)),
        ((3, 4), (4, 5), (2, 3, 5), ()),
        ((2, 3, 4), (4, 5), (5,), (3, 1)),
        ((4,), (2, 4, 5), (2, 5), (5,)),
        ((2, 3, 4), (4,), (), (3,)),
        ((4,), (4,), (), (2,)),
        ((3, 140, 40), (40, 150), (3, 140, 150), (150,)),
        ((140, 40), (3, 40, 150), (140, 150), (140, 1)),
        ((3, 0), (0, 5), (3, 5), (5,)),
        ((0, 3, 4), (4, 5), (3, 5), (5,)),
        ((3, 4), (4, 0), (3, 0), (0,)),
    ]
    calls = [
        {
            name: draw(rng, shape, dtype)
            for name, shape in zip(("a", "b", "c", "bias"), row, strict=True)
        }
        | {"alpha": 0.5, "beta": 2}
        for row in shapes
    ]
    for x, call in zip(run(calls), calls, strict=True):
        assert_matches(x, call)


@pytest.mark.parametrize(("dtype", "result"), [("bfloat16", "bfloat16"), ("int8", "int32")])
def test_batch_of_70001(dtype, result):
    rng = seeded(dtype)
    call = product(rng, dtype, result, (3, 5, 2), (70_001,))
    call |= {"bias": draw(rng, (70_001, 1, 2), result), "activation": "relu"}
    assert_matches(run_large([call])[0], call)


@pytest.mark.parametrize(
    ("dtype", "result", "precision"),
    [
        ("float16", "float16", None),
        ("bfloat16", "bfloat16", None),
        ("bfloat16", "float32", None),
        ("float32", "float32", "default"),
        ("float32", "float32", "highest"),
        ("float64", "float64", "highest"),
    ],
)
def test_nan_passes_through_activations_and_stays_in_its_row(dtype, result, precision):
    calls = []
    # The larger one reaches a cuBLASLt kernel whose own relu hides NaN.
    for sides in (ODD, (2048, 512, 2048)) if runs_target() else (ODD,):
        call = product(seeded(dtype), dtype, result, sides) | {"precision": precision}
        call["a"][1, 2] = np.nan
        calls += [call | {"activation": "relu"}]
        call["bias"] = np.ones(sides[2], jnp.dtype(result))
        calls += [call | {"activation": name} for name in ("relu", "gelu")]
    program, traced = as_program(calls)
    with mock.patch.object(cublaslt, "why_stock", return_value="XLA's route is under test"):
        by_xla = program.lower(traced).compile({"xla_gpu_enable_triton_gemm": False})(traced)
    for x in map(wide, [*run_large(calls), *by_xla]):
        assert np.isnan(x[1]).all() and not np.isnan(np.delete(x, 1, 0)).any()


@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
@pytest.mark.parametrize("n", [130, 132, 136])
def test_a_bias_for_each_member_at_any_alignment(n, dtype):
    rng = seeded(dtype, n)
    call = product(rng, dtype, dtype, (64, 32, n), (3,)) | {"bias": draw(rng, (3, 1, n), dtype)}
    calls = [call, call | {"activation": "relu"}]
    for x, call in zip(run_large(calls), calls, strict=True):
        assert_matches(x, call)


def test_constant_zero_beta_leaves_c_unread():
    a = np.ones((3, 3), np.float32)
    x = jaxkernels.matmul(a, a, c=np.full((2, 3, 3), np.nan, np.float32))
    np.testing.assert_array_equal(x, np.full((2, 3, 3), 3, np.float32), strict=True)


def test_alpha_applies_before_float16_overflows():
    a = np.full((160, 160), 64, np.float16)
    assert (run([{"a": a, "b": a, "alpha": 2.0**-12}])[0] == 160).all()


@pytest.mark.parametrize("k", [3, 1023, 2049])
def test_integers_are_exact_and_can_be_scaled_to_floats(k):
    a = np.full((5, k), 127, np.int8)
    plain = {"a": a, "b": a, "trans_b": "T"}
    exact, halved, wrapped = run(
        [
            plain | {"preferred_element_type": "int32"},
            plain | {"preferred_element_type": "float64", "alpha": 0.5},
            plain,
        ]
    )
    assert (exact == k * 127**2).all() and (halved == exact / 2).all()
    np.testing.assert_array_equal(wrapped, a @ a.T, strict=True)
