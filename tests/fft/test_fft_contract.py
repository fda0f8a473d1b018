"""Fourier transforms under JAX's transformations, on our kernels and on the stock route."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AxisType, PartitionSpec

import jaxkernels
from jaxkernels import fft
from support import assert_trees_close, normal, on_gpu, seeded
from support.contract import gradient, mesh_of, reference, run_without_collectives, shard

LONG = 5000  # Few transforms of this length are routed to stock.


def transforms(module):
    """Each target in each direction, with even and odd lengths, of a real x and a complex z."""

    def program(x, z):
        return (
            module.fft(z, norm="forward"),
            module.ifft2(z),
            module.rfft2(x, norm="ortho"),
            module.ihfft(x, 5),
            module.irfft2(z),
            module.hfft(z, 7),
        )

    return program


def operands(*shape):
    rng = seeded(shape)
    return normal(rng, shape, "float64"), normal(rng, shape, "complex128")


def with_gradient(fn):
    return lambda *xs: (fn(*xs), gradient(fn, len(xs))(*xs))


def test_derivatives_to_second_order():
    def program(module):
        def derivatives(xs, tangents):
            fn = transforms(module)
            return jax.jvp(fn, xs, tangents), jax.jvp(gradient(fn, 2), xs, tangents)

        return derivatives

    xs, tangents = operands(2, 3, 6), tuple(x[::2] for x in operands(4, 3, 6))
    with jax.enable_checks():
        actual = jax.jit(program(fft))(xs, tangents)
    assert_trees_close(actual, reference(program(jnp.fft), xs, tangents), 1e-12)


@pytest.mark.parametrize("mode", ["auto", "explicit", "shard_map"])
@pytest.mark.parametrize("route", ["kernel", "stock", "enabled stock"])
@pytest.mark.unfused
def test_sharded_batch_stays_sharded(route, mode):
    module = jnp.fft if route == "enabled stock" else fft
    xs = operands(4, 1, 6 if route == "kernel" else LONG)
    program = with_gradient(lambda x, z: (module.rfft2(x), module.ifft(z)))
    expected = reference(program, *xs)

    mesh, spec = mesh_of(AxisType.Auto if mode == "auto" else AxisType.Explicit), ("batch",)
    if mode == "shard_map":
        program = jax.shard_map(
            program, in_specs=PartitionSpec(*spec), out_specs=PartitionSpec(*spec)
        )
    with jax.set_mesh(mesh), jaxkernels.enabled(), jax.numpy_dtype_promotion("standard"):
        sharded = [shard(mesh, x, *spec) for x in xs]
        assert (
            "stablehlo.custom_call @jaxkernels_" in jax.jit(program).lower(*sharded).as_text()
        ) == (route == "kernel")
        actual = run_without_collectives(program, *sharded)
    assert all(x.sharding.shard_shape(x.shape)[0] == 1 for x in jax.tree.leaves(actual))
    assert_trees_close(actual, expected, 1e-11)


@pytest.mark.parametrize("axis_type", [AxisType.Auto, AxisType.Explicit])
@pytest.mark.parametrize("n", [8, LONG])
def test_a_sharded_axis_is_transformed_whole(axis_type, n):
    _, z = operands(3, n)
    mesh = mesh_of(axis_type)
    with jax.set_mesh(mesh), jaxkernels.enabled():
        sharded = shard(mesh, z, None, "batch")
        for module in fft, jnp.fft:
            y = jax.jit(module.fft)(sharded)
            assert jax.typeof(y) == jax.typeof(sharded)
            assert_trees_close(y, np.fft.fft(z), 1e-13)


def test_stock_route_on_two_mesh_axes_without_a_mesh_context():
    _, z = operands(2, 2, LONG)
    for axis_type in AxisType.Auto, AxisType.Explicit:
        mesh = jax.make_mesh((2, 2), ("a", "b"), (axis_type,) * 2, devices=jax.devices("cpu"))
        for spec in ("b", "a"), (None, "a"), ():
            y = run_without_collectives(jax.vmap(fft.fft), shard(mesh, z, *spec))
            assert_trees_close(y, np.fft.fft(z), 1e-13)
        assert_trees_close(fft.fft(shard(mesh, z, "a")), np.fft.fft(z), 1e-13)


@pytest.mark.parametrize("keeps_targets", [True, False])
def test_export_with_a_symbolic_batch(keeps_targets):
    xs = operands(5, 3, 6)
    (batch,) = jax.export.symbolic_shape("batch")
    specs = [jax.ShapeDtypeStruct((batch, *x.shape[1:]), x.dtype) for x in xs]
    export = jaxkernels.export.export if keeps_targets else jax.export.export
    exported = export(jax.jit(with_gradient(transforms(fft))))(*specs)
    assert ("@jaxkernels_" in exported.mlir_module()) == (keeps_targets and not on_gpu())
    expected = reference(with_gradient(transforms(jnp.fft)), *xs)
    assert_trees_close(exported.call(*xs), expected, 1e-12)


def test_enable_gives_stock_answers_from_our_kernels():
    def program(x, z):
        return with_gradient(transforms(jnp.fft))(x, z), jnp.fft.irfftn(z), jnp.fft.fftn(x[0])

    xs = operands(2, 3, 4, 6)
    expected = reference(program, *xs)
    with jaxkernels.enabled(only="fft"), jax.numpy_dtype_promotion("standard"):
        lowered = jax.jit(program).lower(*xs)
        assert_trees_close(jnp.fft.ifft(xs[1]), np.fft.ifft(xs[1]), 1e-14)
    assert ("stablehlo.fft" in lowered.as_text()) == on_gpu()
    assert_trees_close(lowered.compile()(*xs), expected, 1e-12)
