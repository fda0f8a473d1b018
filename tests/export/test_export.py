"""`export`, `save` and `load`."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from export_support import (
    HERE,
    assert_same,
    each_engine,
    in_jax,
    needs_cuda_library,
    needs_flatbuffers,
)
from jax.sharding import AxisType, NamedSharding, PartitionSpec

import jaxkernels
from jaxkernels import export, linalg
from jaxkernels._src.core import registry
from jaxkernels._src.export import formats
from support import normal, positive_definite, seeded
from support.process import run_python

A = positive_definite(seeded(), (4, 3, 3), "float64")
B = normal(seeded(), (4, 3, 2), "float64")
SCOPE = jax.export.SymbolicScope()


def symbolic(x):
    (batch,) = jax.export.symbolic_shape("batch", scope=SCOPE)
    return jax.ShapeDtypeStruct((batch, *x.shape[1:]), x.dtype)


def saved(exported, folder, *shapes, **options):
    export.save(exported, folder / "module", *shapes, **options)
    return (folder / "module").read_bytes()


@pytest.fixture(scope="module")
def solver():
    return export.export(jax.jit(linalg.solve))(symbolic(A), symbolic(B))


@pytest.mark.parametrize("axis_type", [AxisType.Auto, AxisType.Explicit])
def test_a_loaded_module_in_shard_map(tmp_path, axis_type):
    a = np.arange(1.0, 5)[:, None, None] * np.eye(2)
    fn = jax.jit(lambda a, b: (linalg.det(a @ b), np.int32(1)))
    export.save(export.export(fn, platforms=["cpu"])(a[:1], a[:1]), tmp_path / "module")
    loaded = export.load(tmp_path / "module")
    mesh = jax.make_mesh((4,), ("batch",), (axis_type,), devices=jax.devices("cpu"))
    specs = {True: PartitionSpec("batch"), False: PartitionSpec()}

    # det(k I) is k^2, and a replicated operand is I.
    for mix, expected in ((1, 0), 30), ((0, 1), 30), ((1, 1), 354), ((0, 0), 4):
        in_specs = specs[False], *(specs[sharded] for sharded in mix)
        weighted = jax.shard_map(
            lambda w, a, b: w * loaded(a, b)[0], in_specs=in_specs, out_specs=specs[True]
        )
        with jax.set_mesh(mesh):
            operands = [jax.device_put(a if sharded else a[:1], specs[sharded]) for sharded in mix]
            total = jax.jit(jax.grad(lambda *xs, f=weighted: f(*xs).sum()))
            assert total(1.0, *operands) == expected


ANOTHER_PROCESS = """
import sys, jax, numpy as np, jaxkernels
jax.config.update("jax_enable_x64", True)
loss = jax.export.deserialize(bytearray(open(sys.argv[1] + "/loss", "rb").read())).call
a = np.load(sys.argv[1] + "/a.npy")
first = jax.grad(loss)
np.save(sys.argv[1] + "/out.npy", jax.jit(lambda a: [first(a), jax.vjp(first, a)[1](a)[0]])(a))
"""


@needs_flatbuffers
def test_gradients_in_another_process(tmp_path):
    # JAX's own Cholesky factor, and gradients that are exported after `enabled` has ended.
    loss = jax.jit(lambda a: 2 * jnp.log(jnp.diagonal(jnp.linalg.cholesky(a), 0, 1, 2)).sum())
    with jaxkernels.enabled():
        exported = export.export(loss)(symbolic(A))
    for derivative in exported.vjp(), exported.vjp().vjp():
        assert "@jaxkernels_potrf" in derivative.mlir_module()
        assert "_ffi" not in derivative.mlir_module()
    (tmp_path / "loss").write_bytes(exported.serialize(vjp_order=2))
    np.save(tmp_path / "a.npy", A)
    run_python("-c", ANOTHER_PROCESS, tmp_path)
    assert_same(np.load(tmp_path / "out.npy"), [np.linalg.inv(A), -np.linalg.inv(A)])


def test_plain_export_is_unaffected():
    function = jax.jit(lambda a: jnp.linalg.cholesky(a) + linalg.inv(a))
    with jaxkernels.enabled():
        assert "@jaxkernels_potrf" in export.export(function)(A).mlir_module()
        assert "@jaxkernels_" not in jax.export.export(function)(A).mlir_module()


@pytest.mark.parametrize("exporter", [jax.export.export, export.export], ids=["plain", "ours"])
def test_two_platforms_under_enable(exporter):
    jaxkernels.enable()
    program = jax.jit(lambda a, b: a @ jnp.linalg.solve(a, b))
    assert_same([exporter(program, platforms=["cuda", "cpu"])(A, B).call(A, B)], [B])


@each_engine
def test_a_gradient_at_a_chosen_batch_size(solver, tmp_path, engine):
    module = saved(solver.vjp(), tmp_path, (2, 3, 3), B[:2], jax.ShapeDtypeStruct((2, 3, 2), "f8"))
    a, b = A[:2], B[:2]
    x = np.linalg.solve(a, b)
    assert_same(engine(module, a, b, b), [-x @ x.swapaxes(1, 2), x])


@each_engine
def test_pytrees_unused_arguments_and_xlas_own_calls(tmp_path, engine):
    def program(unused, key, pair):
        x = linalg.solve(pair["a"], pair["b"]).reshape(-1).astype("float32")
        largest = jax.lax.top_k(x, 2), jax.lax.approx_max_k(x, 2)[0]
        return {"largest": largest, "erf": jax.lax.erf(x), "key": jax.random.key_data(key)}

    arguments = np.int32(7), jax.random.key(1), {"a": A, "b": B}
    module = saved(export.export(jax.jit(program))(*arguments), tmp_path, (), *arguments[1:])
    results = engine(module, np.int32(7), np.uint32([0, 1]), A, B)
    assert_same(results, jax.tree.leaves(jax.jit(program)(*arguments)))


@each_engine
def test_uninitialised_arrays(engine):
    text = """func.func @main() -> tensor<2xcomplex<f32>> {
      %x = stablehlo.custom_call @AllocateBuffer() : () -> tensor<2xcomplex<f32>>
      return %x : tensor<2xcomplex<f32>>
    }"""
    assert_same(engine(export.upgrade(text)), [np.zeros(2, "complex64")])


@each_engine
def test_a_sharded_program_is_saved_for_one_device(tmp_path, engine):
    mesh = jax.sharding.AbstractMesh((2,), ("x",), (AxisType.Auto,))
    sharding = NamedSharding(mesh, PartitionSpec("x"))
    program = jax.jit(lambda a: jax.lax.with_sharding_constraint(linalg.inv(a), sharding))
    exported = export.export(program)(jax.ShapeDtypeStruct(A.shape, A.dtype, sharding=sharding))
    assert exported.nr_devices == 2
    assert_same(engine(saved(exported, tmp_path), A), [np.linalg.inv(A)])


@needs_cuda_library
def test_choosing_a_platform(tmp_path):
    beyond_cuda = jax.ShapeDtypeStruct((50_000, 50_000), np.float64)
    exported = export.export(jax.jit(linalg.inv), platforms=["cuda", "cpu"])(beyond_cuda)
    assert b"jaxkernels_inv" in saved(exported, tmp_path)
    with pytest.raises(ValueError, match=r"no cuda target named .*cusolver_getrf_ffi"):
        saved(exported, tmp_path, platform="cuda")


@needs_cuda_library
@pytest.mark.parametrize("name", ["cholesky", "inv", "slogdet", "qr", "eigh", "svd"])
def test_large_factorisations_are_saved_for_cuda(name, tmp_path):
    large = jax.ShapeDtypeStruct((3000, 3000), np.float32)
    exported = export.export(jax.jit(getattr(linalg, name)), platforms=["cuda"])(large)
    assert b"jaxkernels_" in saved(exported, tmp_path)


def test_targets_that_the_runner_lacks_are_refused_by_name(tmp_path):
    (tmp_path / "module").write_text("earlier")
    with pytest.raises(ValueError, match=r"lapack_dpotrf_ffi.*enabled\(\)"):
        saved(export.export(jax.jit(jnp.linalg.cholesky), platforms=["cpu"])(A), tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_a_tridiagonal_solve_is_saved_under_enable(tmp_path):
    operands = np.array([0.0, 1, 1]), np.full(3, 4.0), np.array([1.0, 1, 0]), B[0]
    solve = jax.jit(jax.lax.linalg.tridiagonal_solve)
    with jaxkernels.enabled():
        exported = export.export(solve, platforms=["cpu"])(*operands)
    x = in_jax(saved(exported, tmp_path), *operands)
    assert_same(x, [np.linalg.solve([[4, 1, 0], [1, 4, 1], [0, 1, 4]], B[0])])


def test_a_users_targets_are_allowed(tmp_path, monkeypatch):
    program = jax.jit(lambda x: jax.ffi.ffi_call("mine", x)(x))
    exporter, ours = export.export(program, platforms=["cpu"]), registry.targets()
    mine = registry.Target("mine", "Host", ("float64",), "x:() -> y:()", "")
    with monkeypatch.context() as patch:
        patch.setattr(registry, "targets", lambda: [*ours, mine])
        exported = exporter(A)
        assert b"mine" in export.upgrade(saved(exported, tmp_path))
    with pytest.raises(ValueError, match="no cpu target named mine"):
        saved(exported, tmp_path)


@pytest.mark.parametrize(
    ("shapes", "options", "message"),
    [
        ((), {}, "argument 0 .*give each argument's shape"),
        ((A,), {}, "2 arguments, got 1"),
        ((A, (4, 3)), {}, r"argument 1 .*got the shape \(4, 3\)"),
        ((A, (4, 3, 1)), {}, r"argument 1 .*got the shape \(4, 3, 1\)"),
        (((-1, 3, 3), B), {}, "argument 0"),
        ((A, B.astype("float32")), {}, "argument 1 .*dtype float32"),
        ((A, B[:2]), {}, r"inconsistency between dimension size args\[1\]"),
        ((A, B), {"platform": "tpu"}, "cpu and cuda, not 'tpu'"),
    ],
)
def test_bad_shapes_and_platforms(solver, tmp_path, shapes, options, message):
    with pytest.raises(ValueError, match=message):
        saved(solver, tmp_path, *shapes, **options)
    assert not list(tmp_path.iterdir())


def test_load(solver, tmp_path):
    module = saved(solver, tmp_path, A, B)
    solve, x = export.load(tmp_path / "module"), np.linalg.solve(A, B)
    twice = jax.jit(lambda a, b: solve(a, solve(a, b)))
    assert_same([solve(A, B), twice(A, B)], [x, np.linalg.solve(A, x)])
    assert_same(in_jax(export.upgrade(module), A, B), [x])
    mesh = jax.sharding.Mesh(jax.devices()[:2], ("x",))
    assert_same([solve(jax.device_put(A, NamedSharding(mesh, PartitionSpec("x"))), B)], [x])
    with pytest.raises(TypeError, match="takes 2 arguments, got 1"):
        solve(A)
    with pytest.raises(ValueError, match=r"argument 1 must be float64\[4, 3, 2\], got .*4, 3, 3"):
        solve(A, A)
    with jax.enable_x64(False), pytest.raises(TypeError, match="need jax_enable_x64"):
        solve(A, B)


@needs_flatbuffers
def test_files_that_load_refuses(solver, tmp_path):
    with pytest.raises(ValueError, match=r"cholesky_f32.mlirbc: it calls lapack_spotrf.*upgrade"):
        export.load(HERE / "legacy/cholesky_f32.mlirbc")
    for contents, message in (
        (solver.serialize(), "not StableHLO bytecode"),
        (saved(solver, tmp_path, A, B)[:200], "truncated"),
        (solver.mlir_module_serialized, "fixed shape"),
    ):
        (tmp_path / "module").write_bytes(contents)
        with pytest.raises(ValueError, match=message):
            export.load(tmp_path / "module")


@needs_flatbuffers
def test_a_damaged_exported_is_read_or_refused(monkeypatch):
    """Fuzzes our FlatBuffers reader, leaving out the module, which MLIR reads."""
    exported = export.export(jax.jit(lambda a, unused, key: -a))(A, B, jax.random.key(0))
    data, rng = bytes(exported.serialize()), seeded()
    monkeypatch.setattr(formats, "parse", lambda bytecode: None)
    assert [x.shape for x in formats.read(data).unused.values()] == [B.shape, (2,)]
    start = data.index(exported.mlir_module_serialized)
    outside = np.r_[:start, start + len(exported.mlir_module_serialized) : len(data)]
    refused = 0
    for _ in range(1000):
        damaged = np.frombuffer(data, np.uint8).copy()
        damaged[rng.choice(outside, 4)] = rng.integers(256, size=4)
        try:
            formats.read(damaged.tobytes())
        except ValueError:
            refused += 1
    assert 0 < refused < 1000
