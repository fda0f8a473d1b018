"""The parts of the contract that are cheap enough to check for every public function."""

import importlib

import jax
import numpy as np
import pytest
from jax.experimental import checkify

import jaxkernels
from jaxkernels import linalg
from support.contract import check_mixes_in_shard_map, with_gradients
from support.public_calls import CALLS

each_call = pytest.mark.parametrize("case", CALLS, ids=lambda case: case.name)


def function_of(case):
    return case.name.partition("-")[0]


def is_differentiable(case):
    name = function_of(case).rpartition(".")[2]
    return name not in ("schur", "hessenberg", "eig_ex", "rsf2csf") and case.name != "linalg.eig"


@pytest.fixture
def quickly():
    """For what is settled before any code is made: the CPU compiles soonest, unoptimised."""
    jax.config.update("jax_disable_most_optimizations", True)
    with jax.default_device(jax.devices("cpu")[0]):
        yield
    jax.config.update("jax_disable_most_optimizations", False)


def test_no_function_is_left_out():
    ours = {"matmul"}
    for prefix in "linalg", "scipy.linalg", "lax.linalg", "fft":
        module = importlib.import_module(f"jaxkernels.{prefix}")
        for name in module.__all__:
            if getattr(getattr(module, name), "__module__", "").startswith("jaxkernels"):
                ours.add(f"{prefix}.{name}")
    assert set(map(function_of, CALLS)) == ours


@each_call
def test_every_mix_in_shard_map(case, quickly):
    check_mixes_in_shard_map(case, is_differentiable(case), run=True)


@each_call
def test_no_false_alarm(case, quickly):
    """Without `jit`, JAX looks at every intermediate value."""
    fn = with_gradients(case.ours) if is_differentiable(case) else case.ours
    # As in stock JAX, a singular value that is dropped becomes infinite.
    with jax.debug_nans(), jax.debug_infs(case.name != "linalg.pinv-singular"), jax.disable_jit():
        results = fn(*case.make((4,)))
    assert all(np.isfinite(x).all() for x in jax.tree.leaves(results) if x.dtype.kind in "fc")


@pytest.mark.parametrize(
    ("fn", "bad"),
    [
        (linalg.cholesky, -np.eye(3)),
        (linalg.eigvalsh, np.diag([1, 2, np.inf])),
        (jax.vmap(linalg.svdvals), np.diag([1, 2, np.inf])[None]),
        (jaxkernels.scipy.linalg.logm, np.zeros((3, 3))),
        (linalg.norm, np.diag([1, 2, np.nan])),
        (jaxkernels.fft.rfft, np.diag([1, 2, np.nan])),
    ],
)
def test_checkify_reports_a_nan_and_nothing_else(fn, bad):
    checked = jax.jit(checkify.checkify(fn, checkify.float_checks))
    assert checked(np.broadcast_to(np.diag([1.0, 2, 3]), bad.shape))[0].get() is None
    assert "nan generated" in checked(bad)[0].get()
    with jax.debug_nans(), pytest.raises(FloatingPointError):
        fn(bad)


def test_checkify_accepts_the_root_of_a_singular_matrix(quickly):
    checked = checkify.checkify(jaxkernels.scipy.linalg.sqrtm, checkify.nan_checks)
    error, root = jax.jit(checked)(np.diag([0.0, 4]))
    assert error.get() is None and root.tolist() == [[0, 0], [0, 2]]


def types_of(fn, operands):
    with jax.numpy_dtype_promotion("standard"):
        return [(x.shape, x.dtype) for x in jax.tree.leaves(jax.eval_shape(fn, *operands))]


@each_call
def test_types_for_empty_and_integer_input_are_stocks(case):
    # Stock's taus have length -1, and it takes an integer's cube root as its 0th power.
    inputs = [case.make((0,), "complex64")]
    if case.name != "lax.linalg.hessenberg":
        inputs.append(case.make((2,), "float32", n=0))
    if case.name not in ("linalg.vector_norm-3", "linalg.vector_norm--1"):
        for dtype in "bool", "int32", "int64":
            inputs.append(
                [x.astype(dtype) if x.dtype == "float32" else x for x in case.make((2,), "float32")]
            )
    for operands in inputs:
        try:
            with jax.numpy_rank_promotion("allow"):
                expected = types_of(case.stock, operands)
        except Exception:  # Stock lacks the function, or refuses such input.
            continue
        assert types_of(case.ours, operands) == expected, [(x.shape, x.dtype) for x in operands]


def test_a_positive_definite_system_without_unknowns():
    for b in np.zeros((0, 1)), np.zeros(0), np.zeros((2, 0, 3)):
        assert jaxkernels.scipy.linalg.solve(np.eye(0), b, assume_a="pos").shape == b.shape
