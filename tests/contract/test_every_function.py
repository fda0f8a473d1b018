"""The parts of the contract that are cheap enough to check for every public function."""

import functools
import importlib

import jax
import numpy as np
import pytest
from jax.experimental import checkify

import jaxkernels
from contract.mixes import check_mixes_in_shard_map
from contract.table import TABLE, WHOLE
from contract.targets import forms_of, targets_of
from jaxkernels import linalg
from jaxkernels._src.core import registry
from support.contract import STOCK, with_gradients

ORDER = 3  # One for all, so that rows share the programs of single operations.

each_row = pytest.mark.parametrize("row", TABLE, ids=lambda row: row.name)
pytestmark = pytest.mark.usefixtures("unoptimized")


@pytest.fixture
def on_cpu():
    """For what is settled before any code is made: the CPU compiles soonest."""
    with jax.default_device(jax.devices("cpu")[0]):
        yield


@pytest.mark.quick
def test_no_function_is_left_out():
    ours = {"matmul"}
    for prefix in "linalg", "scipy.linalg", "lax.linalg", "fft", "scipy.fft":
        module = importlib.import_module(f"jaxkernels.{prefix}")
        for name in module.__all__:
            if getattr(getattr(module, name), "__module__", "").startswith("jaxkernels"):
                ours.add(f"{prefix}.{name}")
    assert {row.function for row in TABLE} == ours
    assert len({row.name for row in TABLE}) == len(TABLE)


@pytest.mark.quick
def test_no_target_is_left_out():
    """Each is held to the whole contract. tests/{fusion,extend,matmul} have the exceptions."""
    fused = {f"jaxkernels_fused{kind}" for kind in ("", "_choice", "_cuda", "_matmul")}
    elsewhere = {*fused, registry.CUBIN_LAUNCHER}
    reached = {target for row in WHOLE for target in targets_of(row)}
    registered = {name for library in registry.LIBRARIES.values() for name in library.targets}
    assert registered - elsewhere <= reached


def test_the_sanitizers_can_take_their_calls_from_the_table():
    assert {"m": 9, "n": 7, "k": 7} in forms_of("jaxkernels_getrf", 7)


@each_row
def test_every_mix_in_shard_map(row, on_cpu):
    check_mixes_in_shard_map(row, ORDER, run=True)


@each_row
@pytest.mark.any_jax
def test_no_false_alarm(row, on_cpu):
    """Without `jit`, JAX looks at every intermediate value."""
    fn = with_gradients(row.raw) if row.differentiable else row.raw
    # As in stock JAX, a singular value that is dropped becomes infinite.
    with jax.debug_nans(), jax.debug_infs(row.name != "linalg.pinv-singular"), jax.disable_jit():
        results = fn(*row.make((4,), n=ORDER))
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


def test_checkify_accepts_the_root_of_a_singular_matrix(on_cpu):
    checked = checkify.checkify(jaxkernels.scipy.linalg.sqrtm, checkify.nan_checks)
    error, root = jax.jit(checked)(np.diag([0.0, 4]))
    assert error.get() is None and root.tolist() == [[0, 0], [0, 2]]


def types_of(fn, operands):
    with jax.numpy_dtype_promotion("standard"):
        return [(x.shape, x.dtype) for x in jax.tree.leaves(jax.eval_shape(fn, *operands))]


@each_row
def test_types_for_empty_and_integer_input_are_stocks(row):
    # Stock's taus have length -1, and it takes an integer's cube root as its 0th power.
    inputs = [row.make((0,), "complex64")]
    if row.name != "lax.linalg.hessenberg":
        inputs.append(row.make((2,), "float32", n=0))
    if row.promotes and row.name not in ("linalg.vector_norm-3", "linalg.vector_norm--1"):
        for dtype in "bool", "int32", "int64":
            inputs.append(
                [x.astype(dtype) if x.dtype == "float32" else x for x in row.make((2,), "float32")]
            )
    for operands in inputs:
        try:
            with jax.numpy_rank_promotion("allow"):
                expected = types_of(functools.partial(row.call, STOCK), operands)
        except Exception:  # Stock lacks the function, or refuses such input.
            continue
        assert types_of(row.raw, operands) == expected, [(x.shape, x.dtype) for x in operands]


def test_a_positive_definite_system_without_unknowns():
    for b in np.zeros((0, 1)), np.zeros(0), np.zeros((2, 0, 3)):
        assert jaxkernels.scipy.linalg.solve(np.eye(0), b, assume_a="pos").shape == b.shape
