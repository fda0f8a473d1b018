"""Calls made by hand: irregular forms, LAPACK's conventions, and what `upgrade` refuses."""

import jax
import numpy as np
import pytest
import scipy.fft
import scipy.linalg
from export_support import HERE, assert_same, in_jax, needs_cuda_library
from scipy.linalg import lapack

from jaxkernels import export
from jaxkernels._src.core.problem import Problem
from jaxkernels._src.routing import cuda
from support import normal, positive_definite, seeded

SIZE = np.int32(0)  # Sizes come from the buffers, so this wrong one must do no harm.


def spec(*shape, dtype="float64"):
    return jax.ShapeDtypeStruct(shape, dtype)


def call(target, operands, results, *, column_major=True, **attributes):
    """As old JAX called it. A string stands for a character, and a batch has one axis."""

    def encode(x):
        return np.uint8(ord(x)) if isinstance(x, str) else x

    def layouts(arrays):
        return [(0, 2, 1) if column_major and len(x.shape) == 3 else None for x in arrays]

    operands = list(map(encode, operands))
    typed = target.endswith(("_ffi", "permutation"))
    return jax.ffi.ffi_call(
        target,
        results,
        input_layouts=layouts(operands),
        output_layouts=layouts(results),
        custom_call_api_version=4 if typed else 2,
    )(*operands, **{name: encode(x) for name, x in attributes.items()})


def upgraded(program, *inputs, **options):
    lowered = jax.jit(program).trace(*inputs).lower(lowering_platforms=("cpu",))
    return export.upgrade(lowered.as_text(), **options)


def results_of(program, *inputs):
    return in_jax(upgraded(program, *inputs), *inputs)


def info(count):
    return spec(count, dtype="int32")


def test_getrf_with_a_64_bit_batch_size():
    a = np.array([[[1, 2], [3, 4]], [[0, 1], [0, 2]], [[1, 2], [2, 4]], [[1, np.inf], [0.5, 1]]])
    results = [a, spec(4, 2, dtype="int32"), info(4)]
    lu, pivots, code = results_of(
        lambda a: call("lapack_dgetrf", [np.int64(4), SIZE, SIZE, a], results), a
    )
    assert_same([lu[:3]], [np.stack([lapack.dgetrf(x)[0] for x in a[:3]])])
    assert pivots.tolist() == [[2, 2], [1, 2], [2, 2], [1, 2]]
    assert code.tolist() == [0, 1, 2, 0]


@pytest.mark.parametrize("lower", [True, False])
def test_potrf_keeps_the_other_triangle_and_names_the_pivot(lower):
    a = positive_definite(seeded(), (5, 3, 3), "complex128")
    a[1, 1, 1], a[2, 2, 0], a[3, 0, 0], a[3, 2, 1], a[4, 0, 2] = -1, np.nan, 0, np.inf, np.nan
    a = a if lower else a.swapaxes(1, 2)
    factor, code = results_of(
        lambda a: call("lapack_zpotrf", [np.int32(lower), SIZE, SIZE, a], [a, info(5)]), a
    )
    assert code.tolist() == [0, 2, 3, 1, 0]
    for i in 0, 4:
        np.testing.assert_allclose(factor[i], lapack.zpotrf(a[i], lower, clean=False)[0], 1e-14)


@pytest.mark.unfused
def test_iterations_report_non_finite_members_and_skip_vectors():
    a = normal(seeded(), (2, 4, 4), "float64")
    a[0, :2, :2], a[1, 1, 1] = [[1, -9], [9, 1]], np.nan
    w, vectors, code = spec(2, 4), spec(2, 4, 4, dtype="complex128"), info(2)

    def program(a):
        _, s, _, _, svd_info = call("lapack_dgesdd_ffi", [a], [a, w, a, a, code], mode="N")
        _, values, eigh_info = call("lapack_dsyevd_ffi", [a], [a, w, code], mode="N", uplo="U")
        *eig, _, _, eig_info = call(
            "lapack_dgeev_ffi",
            [a],
            [w, w, vectors, vectors, code],
            compute_left="N",
            compute_right="N",
        )
        _, *schur, _, sdim, schur_info = call(
            "lapack_dgees", [SIZE, SIZE, "N", "N", a], [a, w, w, a, code, code]
        )
        codes = svd_info, eigh_info, eig_info, schur_info, sdim
        return s, values, jax.lax.complex(*eig), jax.lax.complex(*schur), codes

    s, values, eig, schur, *codes = results_of(program, a)
    assert [x.tolist() for x in codes] == [[0, -4], [0, 1], [0, -4], [0, 4], [0, 0]]
    expected = np.sort(np.linalg.eigvals(a[0]))
    assert_same(
        [s[0], values[0], np.sort(eig[0]), np.sort(schur[0])],
        [scipy.linalg.svdvals(a[0]), np.linalg.eigvalsh(a[0], "U"), expected, expected],
    )
    assert schur[0][schur[0].imag != 0][0].imag > 0


def test_trsm_scales_by_alpha():
    a, b = positive_definite(seeded(), (2, 3, 3), "complex128"), np.ones((2, 3, 2), "complex128")
    alpha, flags = np.complex128(2 - 1j), list(np.int32([1, 0, 2, 0]))

    def program(a, b, alpha):
        untyped = call("blas_ztrsm", [*flags, SIZE, SIZE, SIZE, alpha, a, b], [b])
        typed = call(
            "lapack_ztrsm_ffi", [a, b, alpha], [b], side="L", uplo="U", trans_x="C", diag="N"
        )
        return untyped, typed

    assert_same(results_of(program, a, b, alpha), [np.linalg.solve(np.tril(a), alpha * b)] * 2)


def test_gtsv_exchanges_rows_and_reports_a_zero_pivot():
    dl, d, du = np.array([[np.nan, 1, 3]] * 2), np.array([[0.0, 1, 2], [0, 0, 0]]), np.ones((2, 3))
    du[:, -1], b = np.nan, normal(seeded(), (2, 3, 2), "float64")
    *_, x, code = results_of(lambda *xs: call("lapack_dgtsv_ffi", xs, [*xs, info(2)]), dl, d, du, b)
    assert code.tolist() == [0, 3]
    assert_same([x[0]], [np.linalg.solve([[0, 1, 0], [1, 1, 1], [0, 3, 2]], b[0])])


def test_geqp3_gives_lapacks_reflectors_and_order():
    a, fixed = normal(seeded(), (2, 5, 3), "float64"), np.int32([[0, 0, 0], [0, 1, 0]])
    qr, order, tau = results_of(
        lambda *xs: call("lapack_dgeqp3_ffi", xs, [*xs, spec(2, 3)]), a, fixed
    )
    assert_same([qr[0], order[0], tau[0]], lapack.dgeqp3(a[0])[:3])
    assert np.isnan(qr[1]).all()


def test_pivots_to_permutation_with_and_without_its_size():
    def program(pivots):
        sizes = {}, {"permutation_size": np.int32(4)}
        result = [spec(1, 4, dtype="int32")]
        return [call("cu_lu_pivots_to_permutation", [pivots], result, **size) for size in sizes]

    assert np.array_equal(results_of(program, np.int32([[2, 2, 2]])), [[[2, 0, 1, 3]]] * 2)


TUPLES = """
func.func @main(%a: tensor<3x2xf64>) -> (tensor<3x2xf64>, tensor<i32>) {
  %n = stablehlo.constant dense<1> : tensor<i32>
  %qr:2 = stablehlo.custom_call @lapack_dgeqrf_ffi(%a) {mhlo.backend_config = {},
      operand_layouts = [COLUMNS], result_layouts = [COLUMNS, VECTOR]}
    : (tensor<3x2xf64>) -> (tensor<3x2xf64>, tensor<2xf64>)
  %all = stablehlo.custom_call @lapack_dorgqr(%n, %n, %n, %n, %n, %qr#0, %qr#1) {
      api_version = 2 : i32,
      operand_layouts = [SCALAR, SCALAR, SCALAR, SCALAR, SCALAR, COLUMNS, VECTOR],
      result_layouts = [COLUMNS, SCALAR, VECTOR]}
    : (tensor<i32>, tensor<i32>, tensor<i32>, tensor<i32>, tensor<i32>, tensor<3x2xf64>,
       tensor<2xf64>) -> TUPLE
  %q = stablehlo.get_tuple_element %all[0] : (TUPLE) -> tensor<3x2xf64>
  %info = stablehlo.get_tuple_element %all[1] : (TUPLE) -> tensor<i32>
  return %q, %info : tensor<3x2xf64>, tensor<i32>
}"""


def test_a_tuple_result_after_a_typed_call():
    text = (
        TUPLES.replace("TUPLE", "tuple<tensor<3x2xf64>, tensor<i32>, tensor<64xf64>>")
        .replace("COLUMNS", "dense<[0, 1]> : tensor<2xindex>")
        .replace("VECTOR", "dense<0> : tensor<1xindex>")
        .replace("SCALAR", "dense<> : tensor<0xindex>")
    )
    a = normal(seeded(), (3, 2), "float64")
    assert_same(in_jax(export.upgrade(text), a), [np.linalg.qr(a)[0], np.int32(0)])


def fft_call(target, x, y, kind, forward, scale, axes=(1, 2)):
    """Of `ducc_fft` or `pocketfft`, from the array `x` to one like `y`."""
    builder = pytest.importorskip("flatbuffers").Builder()
    strides = [
        np.uint64(np.empty(z.shape, z.dtype if target == "pocketfft" else "u1").strides)
        for z in (x, y)
    ]
    lists = np.uint64((y if kind == 1 else x).shape), *strides, np.uint32(axes)
    offsets = [builder.CreateNumpyVector(entries) for entries in lists]
    builder.StartObject(8)
    builder.PrependInt8Slot(0, np.finfo(x.dtype).bits == 64, 0)
    builder.PrependInt8Slot(1, kind, 0)
    for slot, offset in enumerate(offsets, 2):
        builder.PrependUOffsetTRelativeSlot(slot, offset, 0)
    builder.PrependBoolSlot(6, forward, False)
    builder.PrependFloat64Slot(7, scale, 0)
    builder.Finish(builder.EndObject())
    descriptor = np.frombuffer(builder.Output(), np.uint8)
    return call(target, [descriptor, x], [y], column_major=False)


@pytest.mark.parametrize("target", ["pocketfft", "ducc_fft"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_static_ffts(target, dtype):
    x = normal(seeded(), (2, 3, 7), dtype)
    half = scipy.fft.rfft2(x)
    expected = [half, x, scipy.fft.fft2(half), scipy.fft.ifft2(half), 3 * scipy.fft.fft(half)]

    def program(x, half):
        return [
            fft_call(target, x, half, 2, True, 1),
            fft_call(target, half, x, 1, False, 1 / 21),
            fft_call(target, half, half, 0, True, 1),
            fft_call(target, half, half, 0, False, 1 / 12),
            fft_call(target, half, half, 0, True, 3, axes=[2]),
        ]

    assert_same(results_of(program, x, half), expected)


A, W, CODE = np.ones((2, 3, 3)), spec(2, 3), info(2)


def _gees(a, sort):
    return call("lapack_dgees_ffi", [a], [a, a, W, W, CODE, CODE], mode="V", sort=sort)


def _gehrd(a, low):
    return call("lapack_dgehrd_ffi", [a], [a, spec(2, 2), CODE], low=low, high=np.int32(3))


@pytest.mark.parametrize(
    ("program", "message"),
    [
        (lambda a: call("lapack_dgelsy_ffi", [a], [a]), "no cpu target named lapack_dgelsy_ffi"),
        (lambda a: _gees(a, "S"), "lapack_dgees_ffi: its sort is 'S'"),
        (lambda a: _gehrd(a, np.int32(2)), "only rows 2 to 3"),
        (lambda a: _gehrd(a, np.float32(1)), "attribute low is not an integer"),
        (lambda a: call("lapack_dpotrf_ffi", [a], [a, CODE]), "lacks the attribute uplo"),
        (lambda a: call("lapack_dgeqrf_ffi", [a], [a]), r"are \(1, 1\), not \(1, 2\)"),
        (lambda a: call("lapack_dgeqrf_ffi", [a], [a, spec(2, 2)]), r"tau is float64\[2, 2\]"),
        (lambda a: call("lapack_dgeqrf_ffi", [a], [a, W], column_major=False), "a has the layout"),
        (
            lambda a: call("lapack_dpotrf", [a.sum().astype("int32"), SIZE, SIZE, a], [a, CODE]),
            "lower is not a constant",
        ),
        (lambda a: call("lapack_dgeqrf_ffi", [a[0, 0]], [a[0, 0], W]), "must have shape"),
        (lambda a: fft_call("ducc_fft", a, a, 2, True, 1, axes=[0]), "not the last"),
        (lambda a: call("ducc_fft", [np.uint8([9, 9]), a[0]], [a[0]]), "outside the data"),
    ],
)
def test_calls_that_are_refused(program, message):
    with pytest.raises(ValueError, match=message):
        upgraded(program, A)


@needs_cuda_library
def test_upgrading_for_cuda_adds_workspace_and_respects_limits():
    def geqrf(a):
        return call("lapack_dgeqrf_ffi", [a], [a, spec(2, a.shape[-1])])

    problem = Problem(np.dtype("float64"), (2,), {"m": 256, "n": 64, "k": 64}, {})
    size = cuda.needs("jaxkernels_geqrf", problem, portable=True).workspace_bytes
    assert size >= 2 * 256 * 64 * 8
    module = upgraded(geqrf, spec(2, 256, 64), platform="cuda")
    with jax.interpreters.mlir.make_ir_context():
        assert f"x{size}xui8>" in str(jax.extend.mlir.deserialize_portable_artifact(module))
    with pytest.raises(ValueError, match="no cuda target named cusolver_geqrf_ffi"):
        upgraded(geqrf, spec(2, 50_000, 50_000), platform="cuda")


@pytest.mark.parametrize(
    ("module", "message"),
    [
        (b"", "empty"),
        (b"\x93NUMPY\x01\x00", "none of StableHLO, HLO and a serialised Exported"),
        ("Dear reader", "neither HLO nor valid StableHLO"),
        ("HloModule m\nENTRY {", "HLO text is not valid"),
        ("module {}", "no function named main"),
        ("func.func private @main(tensor<f32>)", "main has no body"),
        ("func.func @main(%t: !stablehlo.token) { return }", "only arrays"),
        ("func.func @main(%x: tensor<?xf32>) { return }", "give each argument's shape"),
    ],
)
def test_modules_that_are_refused(module, message):
    with pytest.raises(ValueError, match=message):
        export.upgrade(module)


@pytest.mark.parametrize("path", sorted((HERE / "old_jax").iterdir()), ids=lambda path: path.stem)
def test_truncated_modules_are_refused(path):
    module = np.load(path)["module"].tobytes()
    for length in seeded().integers(1, len(module) * 0.8, 10):
        with pytest.raises(ValueError):
            export.upgrade(module[:length])


def test_names_that_are_not_utf8_do_not_crash():
    module = (HERE / "legacy/cholesky_f32.mlirbc").read_bytes()
    harmless = module.replace(b"num_partitions", b"num_partition\xff")
    assert harmless != module and b"jaxkernels_potrf" in export.upgrade(harmless)
    with pytest.raises(ValueError, match="malformed"):
        export.upgrade(module.replace(b"lapack_spotrf", b"lapack_spotr\xff"))
