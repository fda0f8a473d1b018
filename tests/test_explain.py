import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.extend.core import Primitive
from jax.interpreters import mlir
from jax.sharding import AbstractMesh, AxisType, NamedSharding, PartitionSpec

import jaxkernels
from jaxkernels._src import routing
from jaxkernels._src.core import registry
from jaxkernels._src.core.problem import Problem
from jaxkernels._src.explain import lowered_calls
from support.contract import mesh_of, shard

A = jax.ShapeDtypeStruct((10, 3, 3), np.float32)

pytestmark = pytest.mark.quick


def program(a, steps):
    a, _ = jax.lax.scan(lambda a, _: (jaxkernels.linalg.inv(a), None), a, length=steps)
    return jnp.linalg.cholesky(a), jax.lax.linalg.symmetric_product(a[0], a[0])


def test_lists_each_call_with_its_kernel_or_the_reason():
    ours, stock, missing = jaxkernels.explain(program, A, steps=2)
    assert ours == ("inv", ((10, 3, 3),), "float32", "jaxkernels_inv", None)
    assert stock.kernel is None and "not enabled" in stock.reason
    assert (missing.operation, missing.reason) == (
        "symmetric_product",
        "no kernel for this operation",
    )
    with jaxkernels.enabled():
        assert jaxkernels.explain(program, A, steps=2)[1].kernel == "jaxkernels_potrf"


@pytest.mark.unfused
def test_prints_as_a_table():
    assert str(jaxkernels.explain(jaxkernels.linalg.det, A)).splitlines() == [
        "operation  shapes      dtype    served by",
        "det        (10, 3, 3)  float32  jaxkernels_det",
    ]
    assert str(jaxkernels.explain(jnp.sin, A)) == "no linear-algebra calls"


def test_leaves_out_what_is_kept_only_for_derivatives():
    calls = jaxkernels.explain(jnp.linalg.solve, A, A)
    assert [call.operation for call in calls] == ["lu", "triangular_solve", "triangular_solve"]


def test_reasons_for_the_stock_route(monkeypatch):
    def reason(platform, n):
        return routing.why_stock("jaxkernels_inv", platform, Problem(A.dtype, (), {"n": n}, {}))

    assert reason("cpu", 5000) is None
    if registry.LIBRARIES["cuda"].targets:
        assert reason("cuda", 128) is None and "so few" in reason("cuda", 129)
        assert "above 1024" in reason("cuda", 1025)
        assert "static" in reason("cuda", *jax.export.symbolic_shape("n"))
    assert reason("tpu", 3) == "no kernels for tpu"
    monkeypatch.setitem(registry.LIBRARIES, "cuda", registry.Library("not built"))
    assert reason("cuda", 3) == "the cuda kernels are not built"


@pytest.mark.unfused
def test_products_have_a_row_for_each_shape_or_are_only_counted():
    def powers(a):
        return a @ a @ a @ a, a[0, 0] @ a[0, 1]

    a = jax.ShapeDtypeStruct((2**18, 6, 6), np.float64)
    fused = "1 matrix product left to stock JAX: XLA fuses it with its neighbours"
    assert str(jaxkernels.explain(powers, a)).splitlines() == [
        "3 matrix products left to stock JAX: not enabled; see jaxkernels.enable()",
        fused,
    ]
    with jaxkernels.enabled(fuse=False):
        calls = jaxkernels.explain(powers, a)
    assert calls == (("dot_general", (a.shape, a.shape), "float64", "jaxkernels_matmul", None),)
    assert str(calls).endswith(fused)


def test_sees_into_another_librarys_primitive():
    """As lineax's `linear_solve` is, this is opaque until it is lowered."""
    opaque = Primitive("opaque")
    opaque.def_abstract_eval(lambda a: a)
    mlir.register_lowering(opaque, mlir.lower_fun(jnp.linalg.cholesky, multiple_results=False))
    with jaxkernels.enabled():
        assert jaxkernels.explain(opaque.bind, A) == (
            ("cholesky", (A.shape,), "float32", "jaxkernels_potrf", None),
        )


def test_lists_a_call_as_often_as_it_is_made_and_none_that_is_dropped():
    def twice(a):
        jaxkernels.linalg.det(a)
        return jaxkernels.linalg.inv(jaxkernels.linalg.inv(a))

    assert [call.operation for call in jaxkernels.explain(twice, A)] == ["inv", "inv"]


@pytest.mark.parametrize("multiply", [jnp.matmul, jaxkernels.matmul])
@pytest.mark.parametrize("shape", [(64, 6, 6), (8192, 4)])
def test_agrees_with_the_module_on_an_auto_mesh(multiply, shape):
    mesh = mesh_of(AxisType.Auto)
    a, b = np.ones(shape), np.ones((*shape[:-2], shape[-1], shape[-1]))
    whole = NamedSharding(mesh, PartitionSpec())
    placed = shard(mesh, a, "batch"), shard(mesh, b)
    # Here no argument shows that there are several devices.
    inside = jax.jit(lambda a, b: multiply(jax.lax.with_sharding_constraint(a, whole), b))
    with jaxkernels.enabled():
        for fn, operands in (jax.jit(multiply), placed), (inside, (a, b)):
            served = "@jaxkernels_matmul" in fn.lower(*operands).as_text()
            assert served == (multiply is jaxkernels.matmul and len(shape) == 3)
            calls = jaxkernels.explain(fn, *operands)
            assert [call.kernel for call in calls if call.kernel] == ["jaxkernels_matmul"] * served
            assert served or "any axis" in str(calls)


def test_sees_into_saved_modules(tmp_path):
    jaxkernels.export.save(jaxkernels.export.export(jaxkernels.linalg.det)(A), tmp_path / "det")
    assert jaxkernels.explain(jaxkernels.export.load(tmp_path / "det"), A) == (
        ("det", (A.shape,), "float32", "jaxkernels_det", None),
    )
    (call,) = jaxkernels.explain(jax.export.export(jaxkernels.linalg.det)(A).call, A)
    assert "getrf" in call.operation and not call.kernel and "upgrade" in call.reason


def test_names_our_targets_within_a_stock_route():
    a = jax.device_put(np.eye(200), jax.devices("cpu")[0])
    with jaxkernels.enabled():
        calls = jaxkernels.explain(jax.lax.linalg.qr, a, pivoting=True)
    assert "the stock route of qr calls jaxkernels_orgqr" in str(calls).splitlines()


def test_explains_a_call_that_cannot_be_lowered():
    a = jax.device_put(np.eye(3), jax.devices("cpu")[0])
    with jaxkernels.enabled():
        (call,) = jaxkernels.explain(jax.lax.linalg.schur, a, sort_eig_vals=True)
    assert call.reason == "no kernel for a sorted Schur form"


def test_takes_symbolic_sizes_abstract_meshes_and_tracers():
    def kernels(*arguments, fn=jaxkernels.linalg.det):
        return [call.kernel for call in jaxkernels.explain(fn, *arguments)]

    def traced(a):
        assert kernels(a) == kernels(fn=lambda: jaxkernels.linalg.det(a)) == ["jaxkernels_det"]

    symbolic = jax.ShapeDtypeStruct(jax.export.symbolic_shape("batch, 3, 3"), "float32")
    mesh = AbstractMesh((2,), ("batch",), (AxisType.Explicit,))
    abstract = A.update(sharding=NamedSharding(mesh, PartitionSpec("batch")))
    assert kernels(symbolic) == kernels(abstract) == ["jaxkernels_det"]
    jax.eval_shape(traced, A)


def test_the_module_that_it_reads_is_the_real_one():
    traced = jax.jit(lambda a: jnp.linalg.cholesky(jaxkernels.linalg.inv(a) @ a)).trace(A)
    with jaxkernels.enabled():
        module, *_ = lowered_calls.lower(traced)
        assert str(module) == str(traced.lower().compiler_ir())
