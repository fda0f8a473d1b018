"""Users' C++ kernels: loading their libraries, and the functions made of them."""

import shutil
import subprocess
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AxisType, PartitionSpec

import jaxkernels
from jaxkernels._src.core import registry
from jaxkernels.extend import kernel, load_library
from support import assert_trees_close, seeded
from support.contract import gradient, mesh_of, run_without_collectives, shard
from support.process import run_python

HERE = Path(__file__).parent
A, X = seeded("extend").normal(size=(8, 3, 4)), seeded("x").normal(size=(8, 4))

pytestmark = pytest.mark.skipif(
    not (shutil.which("c++") and shutil.which("cc")), reason="needs C and C++ compilers"
)


def build(path, *sources, **macros):
    """Without CMake, and with the default visibility, which must not merge libraries' tables."""
    compiler = ["cc"] if sources[0].endswith(".c") else ["c++", "-std=c++17"]
    flags = [
        "-shared",
        "-fPIC",
        "-Wall",
        "-Werror",
        "-isystem",
        registry.LIBRARY_FOLDER / "include",
    ]
    flags += [f"-D{name}={value}" for name, value in macros.items()]
    subprocess.run([*compiler, *flags, *(HERE / s for s in sources), "-o", path], check=True)
    return path


@pytest.fixture(scope="session")
def library(tmp_path_factory):
    path = tmp_path_factory.mktemp("extend") / "libuser.so"
    return build(path, "kernels.cc", "second_file.cc", NAME='"test_negate"')


@pytest.fixture(autouse=True)
def _loaded_on_the_cpu(library):
    load_library(library)
    with jax.default_device(jax.devices("cpu")[0]):
        yield
    for table in registry.USER_TARGETS.values():
        table.clear()


def plain(a, x, *, scale):
    return scale * (a @ x)


def reference(a, x, scale=2.0):
    return scale * jnp.einsum("...mn,...n->...m", a, x)


def with_vjp():
    def vjp(operands, y, dy, *, scale):
        a, x = operands
        return scale * jnp.outer(dy, x), matvec(a.T, dy, scale=scale)

    matvec = kernel("test_matvec", vjp=vjp)
    return lambda a, x: matvec(a, x, scale=2.0)


def with_jvp():
    def jvp(operands, y, tangents, *, scale):
        (a, x), (da, dx) = operands, tangents
        return scale * (da @ x + a @ dx)

    matvec = kernel("test_matvec", jvp=jvp)
    return lambda a, x: matvec(a, x, scale=2.0)


def with_both():
    """JAX could not transpose this `jvp`, which calls the kernel on the tangents."""

    def jvp(operands, y, tangents, *, scale):
        (a, x), (da, dx) = operands, tangents
        return matvec(da, x, scale=scale) + matvec(a, dx, scale=scale)

    def vjp(operands, y, dy, *, scale):
        a, x = operands
        return scale * jnp.outer(dy, x), matvec(a.T, dy, scale=scale)

    matvec = kernel("test_matvec", jvp=jvp, vjp=vjp)
    return lambda a, x: matvec(a, x, scale=2.0)


def end():
    return kernel("test_end", sizes=lambda meta: {"k": meta["k"]})


def test_targets_are_listed_and_loading_again_changes_nothing(library):
    before = jaxkernels.targets()
    loaded = load_library(str(library))
    assert [t.name for t in loaded] == ["test_end", "test_matvec", "test_negate", "test_only_cuda"]
    assert loaded[1] == ("test_matvec", "Host", ("float64",), "(m,n),(n)->(m)", "scale:float64")
    assert set(loaded) <= set(before) and jaxkernels.targets() == before


def test_each_library_has_its_own_table(tmp_path):
    other = build(tmp_path / "libother.so", "second_file.cc", NAME='"test_negate_too"')
    assert [target.name for target in load_library(other)] == ["test_negate_too"]
    np.testing.assert_array_equal(kernel("test_negate_too", "()->()")(X), -X)


def test_batches_broadcast_eagerly_and_under_jit():
    matvec = kernel("test_matvec", signature="a:(rows, columns), x:(columns) -> y:(rows)")
    for a, x in (A[0], X[0]), (A[0], X), (A[:, None], X[:5]), (A[:0], X[0]):
        assert_trees_close(matvec(a, x, scale=2), reference(a, x), 1e-14)
    assert_trees_close(jax.jit(lambda: matvec(A, X, scale=3.0))(), reference(A, X, 3.0), 1e-14)
    assert np.signbit([matvec([[1.0]], [1.0], scale=s)[0] for s in (0.0, -0.0)]).tolist() == [0, 1]


def test_vmap_makes_one_call_with_attributes_of_each_type():
    def last_two(x):
        return end()(x, k=2, side="last", offset=0.5)

    part, batch = jax.vmap(jax.vmap(last_two), 1)(A)
    np.testing.assert_array_equal(part, A.swapaxes(0, 1)[..., 2:] + 0.5)
    np.testing.assert_array_equal(batch, np.full((3, 8), 24, np.int32), strict=True)


@pytest.mark.parametrize("make", [with_jvp, with_vjp, with_both])
def test_derivatives_to_second_order_with_a_shared_operand(make):
    def program(fn):
        first = gradient(jax.vmap(fn, (None, 0)), 2)
        return jax.jit(lambda a, x: (gradient(fn, 2)(a, x), gradient(first, 2)(a, x)))(A[0], X)

    with jax.enable_checks():
        assert_trees_close(program(make()), program(reference), 1e-12)


def test_forward_mode_with_an_integer_result():
    first = kernel(
        "test_end",
        sizes=lambda meta: {"k": meta["k"]},
        jvp=lambda _, results, tangents, k, **attributes: (tangents[0][:k], None),
    )
    _, (tangent, _) = jax.jvp(lambda x: first(x, k=1, side="first", offset=0), (X,), (2 * X,))
    np.testing.assert_array_equal(tangent, 2 * X[:, :1])


@pytest.mark.parametrize("outer", [jax.jacfwd, jax.jacrev])
@pytest.mark.parametrize("inner", [jax.jacfwd, jax.jacrev])
@pytest.mark.parametrize("make", [with_jvp, with_both])
def test_modes_nest_in_any_order_around_a_scan(make, outer, inner):
    def second_derivative(fn):
        step = jax.checkpoint(lambda x, a: (jnp.sin(fn(a * x[0], x)), None))
        squares = A[:2, :, :3]
        return jax.jit(outer(inner(lambda x: jax.lax.scan(step, x, squares)[0])))(X[0, :3])

    with jax.enable_checks():
        assert_trees_close(second_derivative(make()), second_derivative(reference), 1e-12)


def test_each_mode_takes_its_own_rule_beside_an_integer_result():
    first = kernel(
        "test_end",
        sizes=lambda meta: {"k": meta["k"]},
        jvp=lambda _, results, tangents, k, **attributes: (2 * tangents[0][:k], None),
        vjp=lambda _, results, cotangents, k, **attributes: 3 * jnp.pad(cotangents[0], (0, 4 - k)),
    )
    for jacobian, factor in (jax.jacfwd, 2), (jax.jacrev, 3):
        actual = jacobian(lambda x: first(x, k=2, side="first", offset=0)[0])(X[0])
        np.testing.assert_array_equal(actual, factor * np.eye(2, 4))


@pytest.mark.parametrize("mode", ["auto", "explicit", "shard_map"])
@pytest.mark.parametrize("make", [with_jvp, with_vjp, with_both])
def test_a_sharded_batch_stays_sharded(make, mode):
    matvec, spec = make(), PartitionSpec("batch")
    mesh = mesh_of(AxisType.Auto if mode == "auto" else AxisType.Explicit)

    def program(fn):
        def push(a, x):
            return jax.jvp(fn, (a, x), (a, x)) if make is not with_vjp else ()

        return lambda a, x, one: (fn(one, x), gradient(fn, 2)(a, x), push(one, x))

    fn = program(matvec)
    if mode == "shard_map":
        fn = jax.shard_map(fn, in_specs=(spec, spec, PartitionSpec()), out_specs=spec)
    with jax.set_mesh(mesh):
        operands = shard(mesh, A, "batch"), shard(mesh, X, "batch"), shard(mesh, A[0])
        actual = run_without_collectives(fn, *operands)
    assert all(x.sharding.shard_shape(x.shape)[0] == 2 for x in jax.tree.leaves(actual))
    assert_trees_close(actual, jax.jit(program(reference))(A, X, A[0]), 1e-13)


@pytest.mark.parametrize("export", [jaxkernels.export.export, jax.export.export])
def test_export_with_symbolic_sizes(export):
    matvec = kernel("test_matvec", fallback=plain)
    batch, n = jax.export.symbolic_shape("batch, n")
    specs = jax.ShapeDtypeStruct((3, n), A.dtype), jax.ShapeDtypeStruct((batch, n), X.dtype)
    exported = export(jax.jit(lambda a, x: matvec(a, x, scale=2.0)), platforms=["cpu"])(*specs)
    assert ("@test_matvec" in exported.mlir_module()) == (export is jaxkernels.export.export)
    assert_trees_close(exported.call(A[0], X), reference(A[0], X), 1e-14)


def test_a_platform_without_the_target_takes_the_fallback():
    matvec = kernel("test_only_cuda", fallback=plain)
    assert_trees_close(matvec(A[:, None], X, scale=2.0), reference(A[:, None], X), 1e-14)
    traced = jax.jit(lambda: matvec(A, X, scale=2.0)).trace()
    assert "@test_only_cuda" in traced.lower(lowering_platforms=("cuda",)).as_text()
    assert "custom_call" not in traced.lower(lowering_platforms=("tpu",)).as_text()

    calls = jaxkernels.explain(lambda a, x: (with_vjp()(a, x), matvec(a, x, scale=1)), A, X)
    assert [(call.operation, call.kernel, call.reason) for call in calls] == [
        ("test_matvec", "test_matvec", None),
        ("test_only_cuda", None, "no cpu kernel"),
    ]


@pytest.mark.parametrize("dtype", ["float32", "int32", "float64"])
def test_a_dtype_that_the_target_lacks_takes_the_fallback(dtype):
    matvec = kernel("test_matvec", fallback=plain)
    a, x = (4 * A).astype(dtype), (4 * X).astype(dtype)
    assert_trees_close(matvec(a, x, scale=2), reference(a, x, 2), 1e-6)
    (call,) = jaxkernels.explain(matvec, a, x, scale=2)
    assert call.reason == (None if dtype == "float64" else f"no cpu kernel for {dtype}")


@pytest.mark.parametrize(
    ("name", "signature", "message"),
    [
        ("test_absent", "()->()", "no target 'test_absent'.*test_end"),
        ("test_matvec", "(n,n),(n)->(n)", r"registered with the signature '\(m,n\),\(n\)->\(m\)'"),
        ("test_negate", None, "without a signature"),
        ("test_negate", "(n)", "needs one '->'"),
        ("test_negate", "(n)->", "at least one result"),
        ("test_negate", "(n,)->(n)", "not a list of fields"),
        ("test_negate", "(n)(n)->(n)", "not a list of fields"),
        ("test_negate", "(n)->double(n)", "unknown type 'double'"),
        ("test_negate", "x:(n),x:(n)->(n)", "same name"),
        ("test_negate", "(n)->(k)", "dimension k; pass `sizes`"),
    ],
)
def test_wrong_definitions(name, signature, message):
    with pytest.raises(ValueError, match=message):
        kernel(name, signature)


def test_wrong_calls_leave_everything_usable():
    matvec, attributes = kernel("test_matvec"), {"k": 1, "side": "first", "offset": 0}
    misshapen = kernel("test_matvec", jvp=lambda operands, y, tangents, scale: tangents[1])
    for call, message in [
        (lambda: matvec(A, scale=1), "takes 2 operands, got 1"),
        (lambda: matvec(A, X[:, :3], scale=1), r"operand 1 must have shape \(..., n\)"),
        (lambda: matvec(A[..., :1], 1.0, scale=1), r"operand 1 must have shape \(..., n\)"),
        (lambda: matvec(A, X[:3], scale=1), "broadcast"),
        (lambda: matvec(A.astype("f4"), X, scale=1), "operand 0 must be one of float64"),
        (lambda: matvec(A, X.astype("f4"), scale=1), "operand 1 must be float64"),
        (lambda: matvec(A, X), "missing the attribute scale"),
        (lambda: matvec(A, X, scale=1, shift=1), "unexpected argument shift"),
        (lambda: jax.jit(lambda s: matvec(A, X, scale=s))(1.0), "scale must be static"),
        (lambda: end()(X, **attributes | {"k": 1.5}), "k must be int32"),
        (lambda: end()(X, **attributes | {"k": 2**31}), "k must be int32"),
        (lambda: end()(X, **attributes | {"k": -1}), "negative size"),
        (lambda: end()(X, **attributes | {"side": "middle"}), "no such side"),
        (lambda: kernel("test_negate", "(3)->(3)")(X), r"must have shape \(..., 3\)"),
        (lambda: kernel("test_negate", "(),()->()")(X, X), "(?i)number of arguments"),
        (lambda: kernel("test_only_cuda")(A, X, scale=1), "no cpu kernel, and it has no fallback"),
        (
            lambda: kernel("test_only_cuda", fallback=lambda a, x, scale: x)(A, X, scale=1),
            r"the fallback must return \[\('float64', \(3,\)\)\]",
        ),
        (lambda: jax.grad(lambda x: matvec(A, x, scale=1).sum())(X), "rule for 'test_matvec'"),
        (
            lambda: jax.jvp(lambda x: misshapen(A, x, scale=1), (X,), (X,)),
            r"`jvp` must return \[\('float64', \(3,\)\)\], got",
        ),
    ]:
        with pytest.raises(Exception, match=message):
            jax.block_until_ready(call())
    assert_trees_close(matvec(A, X, scale=2.0), reference(A, X), 1e-14)


FAULTS = [
    ({"ABI": 99}, "ABI version 99, not 1"),
    ({"FFI_MINOR": 999}, "incompatible ABI: it was built on version 0.999 of XLA's FFI"),
    ({"FFI_MINOR": 0}, r"it was built on version 0.0 of XLA's FFI, and jaxlib \S+ has 0\.\d+"),
    ({"ROW": '"test_matvec","Host","","",""'}, "duplicate name: .*libuser.so has registered it"),
    ({"ROW": '"a_sound_one","Host","","",""'}, "duplicate name: the library registers it twice"),
    ({"ROW": '"lapack_sgetrf_ffi","Host","","",""'}, "duplicate name: .* registered with XLA"),
    ({"ROW": '"jaxkernels_inv","Host","","",""'}, "duplicate name"),
    ({"ROW": '"jaxkernels_future","Host","","",""'}, "reserved"),
    ({"ROW": '"test_second","TPU","","",""'}, "must be Host or CUDA"),
    ({"ROW": '"test_second","Host","f32","",""'}, "unknown dtype 'f32'"),
    ({"ROW": '"test_second","Host","","(n","k:int"'}, "malformed attribute 'k:int'"),
    ({"ROW": '"test_second","Host","","(n",""'}, "malformed signature"),
    ({"ROW": '"a_sound_one","CUDA","","()->()",""'}, "signature differs"),
    ({"ROW": '"test_second","Host",0,0,0'}, "null field"),
]


def test_a_faulty_library_registers_nothing(tmp_path):
    before = jaxkernels.targets()
    for number, (macros, message) in enumerate(FAULTS):
        with pytest.raises(ValueError, match=message):
            load_library(build(tmp_path / f"lib{number}.so", "faulty.c", **macros))
    build(tmp_path / "mended.so", "faulty.c").replace(tmp_path / "lib0.so")
    for path, error, message in [
        (tmp_path / "lib0.so", ValueError, "has changed since this process opened it"),
        (tmp_path / "absent.so", FileNotFoundError, "absent.so"),
        (__file__, ValueError, "cannot load"),
        (registry.loader.__file__, ValueError, "not a kernel library"),
    ]:
        with pytest.raises(error, match=message):
            load_library(path)
    assert jaxkernels.targets() == before
    np.testing.assert_array_equal(kernel("test_negate", "()->()")(X), -X)


def test_a_faulty_library_does_not_stop_the_backend_from_starting(tmp_path):
    paths = [build(tmp_path / f"lib{i}.so", "faulty.c", **FAULTS[i][0]) for i in (1, 4, 5)]
    script = """
import sys, jax, jaxkernels
for path in sys.argv[1:]:
    try:
        jaxkernels.extend.load_library(path)
    except ValueError:
        print("refused")
jax.config.update("jax_num_cpu_devices", 2)  # Raises if a backend has started.
print(jaxkernels.linalg.det(2 * jax.numpy.eye(2)))
"""
    output = run_python("-c", script, *paths, JAX_PLATFORMS="cpu").stdout
    assert output.split() == ["refused"] * 3 + ["4.0"]
