import concurrent.futures
import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax._src.interpreters import mlir
from jax.experimental import compute_on

import jaxkernels
from jaxkernels._src import overrides, routing
from jaxkernels._src.core import jax_compat
from jaxkernels._src.factory import stock
from support import on_gpu
from support.process import run_python

A = np.array([[4.0, 1, 0], [1, 3, 1], [0, 1, 2]])
cholesky = jax.jit(jnp.linalg.cholesky)

pytestmark = pytest.mark.quick


def uses_ours(fn=cholesky):
    return "jaxkernels_" in fn.lower(A).as_text()


@pytest.mark.unfused
def test_toggles_without_clearing_caches():
    assert not uses_ours()
    jaxkernels.enable()
    jaxkernels.enable()
    assert uses_ours()
    jaxkernels.disable()
    assert not uses_ours()


@pytest.mark.parametrize("wrap", [jax.jit, lambda fn: fn], ids=["jit", "eager"])
def test_toggling_changes_what_runs(wrap):
    # Stock JAX clamps a pivot that is out of range, and ours ignores it.
    permute = wrap(lambda pivots: jax.lax.linalg.lu_pivots_to_permutation(pivots, 3))
    pivots = jax.device_put(np.int32([-1]), jax.devices("cpu")[0])
    before = permute(pivots).tolist()
    with jaxkernels.enabled():
        assert permute(pivots).tolist() == [0, 1, 2] != before
    assert permute(pivots).tolist() == before


@pytest.mark.unfused
def test_enable_holds_on_every_thread_and_enabled_on_one():
    with concurrent.futures.ThreadPoolExecutor(1) as other:
        with jaxkernels.enabled():
            assert uses_ours() and not other.submit(uses_ours).result()
        jaxkernels.enable()
        assert other.submit(uses_ours).result()


def lowering_tables():
    by_platform = {name: dict(rules) for name, rules in mlir._platform_specific_lowerings.items()}
    filled = {name: rules for name, rules in by_platform.items() if rules}
    uncached = set(mlir._uncacheable_primitives)
    return dict(mlir._lowerings), filled, uncached, mlir.lower_jaxpr_to_module


@pytest.mark.unfused
def test_the_last_to_leave_puts_jax_back_as_it_was():
    overrides.operations()  # Defines our own primitives.
    before = lowering_tables()
    jaxkernels.enable()
    with jaxkernels.enabled():
        jaxkernels.disable()
        assert uses_ours(jax.jit(lambda a: jnp.linalg.cholesky(a)))
    assert lowering_tables() == before
    jaxkernels.enable()
    with pytest.raises(KeyError), jaxkernels.enabled(only="lu"):
        raise KeyError
    assert uses_ours(jax.jit(lambda a: jnp.linalg.cholesky(a)))
    jaxkernels.disable()
    assert lowering_tables() == before


def test_disable_spares_a_rule_that_another_library_registered_meanwhile(monkeypatch):
    table, primitive = mlir._platform_specific_lowerings["cpu"], jax.lax.linalg.hessenberg_p
    monkeypatch.setitem(table, primitive, table[primitive])
    jaxkernels.enable()
    mlir.register_lowering(primitive, print, "cpu")
    jaxkernels.disable()
    assert table[primitive].rule is print


@pytest.mark.unfused
def test_enabled_warns_inside_a_function_that_is_being_traced():
    def factor(a):
        with jaxkernels.enabled():
            return jnp.linalg.cholesky(a)

    with pytest.warns(RuntimeWarning, match="Put the block around the call") as caught:
        assert not uses_ours(jax.jit(factor))
    assert [warning.filename for warning in caught] == [__file__]
    with warnings.catch_warnings(action="error"), jaxkernels.enabled():
        assert uses_ours(jax.jit(factor))


def test_a_primitive_that_gains_a_parameter_stays_with_stock(monkeypatch):
    primitive = jax.lax.linalg.hessenberg_p
    abstract_eval = primitive.abstract_eval
    monkeypatch.setattr(primitive, "abstract_eval", lambda a, novelty: abstract_eval(a))
    entry = mlir._platform_specific_lowerings["cpu"][primitive]
    rule = type(entry)(lambda ctx, a, novelty: entry.rule(ctx, a), entry.inline)
    monkeypatch.setitem(mlir._platform_specific_lowerings["cpu"], primitive, rule)
    reduce = jax.jit(lambda a: primitive.bind(a, novelty=1))
    a = jax.device_put(A, jax.devices("cpu")[0])
    expected = reduce(a)
    with jaxkernels.enabled():
        np.testing.assert_array_equal(reduce(a)[0], expected[0])
        (call,) = jaxkernels.explain(reduce, a)
    assert (call.kernel, call.reason) == (None, "jaxkernels does not know its parameter novelty")


def test_every_replacement_declines_a_form_that_it_does_not_know():
    a = jax.typeof(A)
    for name in overrides.operations():
        assert "its parameter novelty" in stock.choose(name, [a], {"novelty": None})
        assert "this form" in stock.choose(name, [a] * 4, {})


def test_compute_on_the_host_runs():
    def program(a):
        ours = jaxkernels.linalg.inv(a), jaxkernels.matmul(a, a), jaxkernels.fft.rfft(a).real
        return *ours, jnp.linalg.cholesky(a), jnp.linalg.eigvalsh(a), jnp.linalg.inv(a), a @ a

    offload = getattr(compute_on, "compute_on2", compute_on.compute_on)
    on_host = jax.jit(
        offload(compute_type="device_host", out_memory_spaces=jax.memory.Space.Device)(program)
    )
    a = np.stack([A] * 64)
    inverse, square = np.linalg.inv(a), a @ a
    expected = inverse, square, np.fft.rfft(a).real, np.linalg.cholesky(a), np.linalg.eigvalsh(a)
    jaxkernels.enable()
    if not on_gpu():  # There, stock JAX itself aborts: its GPU plugin has no LAPACK handlers.
        for x, y in zip(on_host(a), (*expected, inverse, square), strict=True):
            np.testing.assert_allclose(x, y, atol=1e-13)
    # From an accelerator's program, the host's part runs without the CPU client's thread pool.
    for platforms in ("cuda",), ("tpu",), ("cpu", "cuda"):
        module = jaxkernels.export.export(on_host, platforms=platforms)(a).mlir_module()
        assert "custom_call @jaxkernels_" not in module and "@lapack_" in module


@pytest.mark.unfused
def test_only_and_exclude():
    lu = jax.jit(jax.lax.linalg.lu)
    with jaxkernels.enabled(only="cholesky"):
        assert uses_ours() and not uses_ours(lu)
    jaxkernels.enable(exclude=["cholesky"])
    assert not uses_ours() and uses_ours(lu)
    with pytest.raises(ValueError, match=r"only names unknown operations \['cholsky'\].*'lu'"):
        jaxkernels.enable(only=["cholsky"])
    assert uses_ours(lu)


def test_plain_export_lowers_to_stock():
    jaxkernels.enable()
    exported = jax.export.export(cholesky)(A)
    assert "jaxkernels_" not in exported.mlir_module()
    np.testing.assert_allclose(exported.call(A), np.linalg.cholesky(A))
    assert "jaxkernels_potrf" in jaxkernels.export.export(cholesky)(A).mlir_module()


def test_dtypes_without_a_kernel_stay_with_stock():
    jaxkernels.enable()
    a = jnp.asarray(A, jnp.float16)
    (call,) = jaxkernels.explain(jax.lax.linalg.triangular_solve, a, a)
    assert call.reason == "no kernel for float16"
    assert "jaxkernels_" not in jax.jit(jax.lax.linalg.triangular_solve).lower(a, a).as_text()


@pytest.mark.unfused
def test_svd_routed_to_stock_is_still_guarded(monkeypatch):
    monkeypatch.setattr(routing, "why_stock", lambda *_: "too large")
    a = np.stack([np.eye(3) + 1] * 2)
    a[0, 0, 0] = np.inf  # Unguarded, LAPACK never returns from this.
    jaxkernels.enable()
    lowered = jax.jit(jnp.linalg.svd).lower(a)
    assert "jaxkernels_" not in lowered.as_text() and "is_finite" in lowered.as_text()
    values = lowered.compile()(a).S
    assert np.isnan(values[0]).all()
    np.testing.assert_allclose(values[1], [4, 1, 1])
    jax.clear_caches()


def test_warns_and_keeps_stock_if_internals_moved(monkeypatch):
    def moved(*_):
        raise jax_compat.InternalsMovedError("no table")

    monkeypatch.setattr(overrides, "_installed", False)
    monkeypatch.setattr(jax_compat, "stock_lowering", moved)
    with pytest.warns(RuntimeWarning, match="cannot hook into JAX.*no table"):
        jaxkernels.enable()
    assert not uses_ours()
    assert uses_ours(jax.jit(jaxkernels.linalg.cholesky))


def test_our_namespaces_import_and_work_if_uncached_lowering_has_moved():
    script = """
import jax, numpy as np, jaxkernels
from jax._src.interpreters import mlir
moved = vars(mlir).pop("lower_per_platform")
jaxkernels.enable()
mlir.lower_per_platform = moved
a = np.ones((64, 4, 4), "float32")
print("jaxkernels" in jax.jit(lambda a: a @ a).lower(a).as_text())
print(jaxkernels.matmul(a, a.mT)[0, 0, 0])
"""
    result = run_python("-c", script)
    assert result.stdout.split() == ["False", "4.0"] and "cannot hook into JAX" in result.stderr


def test_import_and_enable_start_no_backend():
    script = """
import jaxkernels, jaxkernels.linalg, jaxkernels.scipy.linalg, jaxkernels.lax.linalg
from jax._src import xla_bridge
jaxkernels.enable()
print(xla_bridge.backends_are_initialized())
"""
    assert run_python("-c", script).stdout.strip() == "False"
