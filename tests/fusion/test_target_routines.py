"""A routine in a fused kernel gives what its target gives."""

import dataclasses
import itertools
from typing import NamedTuple

import jax
import numpy as np
import pytest
import scipy.linalg
from target_support import ISAS, WIDTHS, Plan, each_isa, real_dtype, run_together

from jaxkernels._src.fusion.cpu import encoding
from jaxkernels._src.fusion.lanes import ir
from support import each_dtype, normal, positive_definite, seeded, tolerance, well_conditioned

BATCH = 67
# Each unrolled order, blocked ones, and both sides of the change to the adapter.
ORDERS = (1, 2, 3, 4, 5, 6, 7, 8, 9, 14, 17, 48, 49)
each_real = pytest.mark.parametrize("dtype", ["float32", "float64"])


class Case(NamedTuple):
    target: str
    operands: list
    results: list  # The dtype and one member's shape.
    attributes: dict = {}  # noqa: RUF012

    def plan(self, width, isa, varying=True):
        """It writes the operands back too, to show that they are left as they were."""
        plan = Plan((BATCH,), width, isa)
        inputs = [plan.read(x) for x in self.operands]
        outputs = [plan.argument(*result) for result in self.results]
        plan.steps.append(ir.Routine(f"jaxkernels_{self.target}", self.attributes, inputs, outputs))
        for argument in outputs + inputs:
            plan.write(argument)
        for argument in [] if varying else inputs + outputs:
            plan.steps[len(inputs)] = _uniform(plan, plan.steps[len(inputs)], argument)
        return plan

    def call_target(self, operands):
        shapes = [jax.ShapeDtypeStruct((BATCH, *shape), dtype) for dtype, shape in self.results]
        return jax.ffi.ffi_call(f"jaxkernels_{self.target}", shapes)(*operands, **self.attributes)


def _uniform(plan, routine, argument):
    """With one lane, a uniform array can lie where the varying one does."""
    array = dataclasses.replace(argument.array, varying=False)
    plan.places[array] = plan.places[argument.array]

    def swap(arguments):
        return [dataclasses.replace(a, array=array) if a is argument else a for a in arguments]

    return dataclasses.replace(routine, inputs=swap(routine.inputs), outputs=swap(routine.outputs))


def check(cases, isa, widths=None, varying=True):
    """By default each case has the widest vector's width, or its half, and one other."""
    cases, others = list(cases), itertools.cycle(WIDTHS)
    with jax.default_device(jax.devices("cpu")[0]):
        call_all = jax.jit(lambda xs: list(map(Case.call_target, cases, xs)))
        references = jax.tree.map(np.asarray, call_all([case.operands for case in cases]))
    runs = [
        (case, reference, width)
        for case, reference in zip(cases, references, strict=True)
        for width in widths or (64 // case.operands[0].itemsize, next(others))
    ]
    outputs = run_together([case.plan(width, isa, varying) for case, _, width in runs])
    for (case, reference, width), actual in zip(runs, outputs, strict=True):
        label = f"{case.target} {case.attributes} {case.results} in {width} lanes"
        for x, y in zip(actual[len(reference) :], case.operands, strict=True):
            np.testing.assert_array_equal(x, y, label)
        for x, y in zip(actual, reference, strict=False):
            if y.dtype.kind == "i":
                np.testing.assert_array_equal(x, y, label)
            else:
                _assert_members_close(x, y, max(case.operands[0].shape[1:]), label)


def _assert_members_close(actual, expected, n, label):
    actual, expected = actual.reshape(BATCH, -1), expected.reshape(BATCH, -1)
    good = np.isfinite(expected).all(1)
    np.testing.assert_array_equal(np.isfinite(actual).all(1), good, label)
    scale = np.abs(expected[good]).max(1, keepdims=True, initial=1)
    atol = tolerance(expected.dtype, n)
    np.testing.assert_allclose(actual[good] / scale, expected[good] / scale, 0, atol, err_msg=label)


def flags(names):
    for values in itertools.product((False, True), repeat=len(names)):
        yield dict(zip(names, values, strict=True))


def spoiled(a):
    """With a member that has a bad pivot, and one that is not finite."""
    a = a.copy()
    a[3, ..., -1, :] = a[3, ..., :, -1] = 0
    a[BATCH - 2, ..., 0, 0] = np.nan
    return a


def dominant(rng, shape, dtype):
    return (normal(rng, shape, dtype) / (2 * shape[-1] + 2) + 2 * np.eye(shape[-1])).astype(dtype)


def pivots(rng, shape, n):
    """Some are out of range."""
    choices = np.array([*range(-1, n + 1), 2**31 - 1, -(2**31)], "int32")
    return rng.choice(choices, shape)


def cholesky_cases(dtype, n, stack=(1,)):
    rng, shape = seeded(n), (*stack, n, n)
    a = (
        positive_definite(rng, (BATCH, *shape), dtype)
        + normal(rng, (BATCH, *shape), dtype) / 50 / n
    )
    for attributes in flags(("lower", "symmetrize")):
        yield Case("potrf", [spoiled(a)], [(dtype, shape), ("int32", stack)], attributes)


def lu_cases(dtype, n, stack=(1,)):
    rng, shape, status = seeded(n), (*stack, n, n), ("int32", stack)
    a = spoiled(well_conditioned(rng, (BATCH, *shape), dtype))
    yield Case("getrf", [a], [(dtype, shape), ("int32", (*stack, n)), status])
    yield Case("inv", [a], [(dtype, shape), status])
    yield Case("det", [a / 4], [(dtype, stack)])
    yield Case("slogdet", [a], [(dtype, stack), (real_dtype(dtype), stack)])
    for k in (1, 5):
        b = normal(rng, (BATCH, *stack, n, k), dtype)
        b[9, ..., -1, -1] = np.inf
        yield Case("gesv", [a, b], [(dtype, b.shape[1:]), status])


def substitution_cases(dtype, n, stack=(1,), shared=(1,)):
    rng, counts = seeded(n), itertools.cycle((1, 2, 7))
    a = dominant(rng, (BATCH, *shared, n, n), dtype)

    def case(target, factors, attributes):
        core = (n, next(counts))[:: 1 if attributes.get("left", True) else -1]
        b = normal(rng, (BATCH, *stack, *core), dtype)
        return Case(target, [*factors, b], [(dtype, b.shape[1:])], attributes)

    for attributes in flags(("left", "lower", "transpose", "unit_diagonal")):
        yield case("trsm", [a], attributes | {"conjugate": attributes["transpose"]})
    for attributes in flags(("lower",)):
        yield case("potrs", [a], attributes)
    for attributes in flags(("transpose", "conjugate")):
        yield case("getrs", [a, pivots(rng, a.shape[:-1], n)], attributes)


@each_isa
@each_real
@pytest.mark.parametrize("family", [cholesky_cases, lu_cases, substitution_cases])
def test_factorisations_and_solves(isa, dtype, family):
    check((case for n in ORDERS for case in family(dtype, n)), isa)


@each_real
def test_exactly_singular_matrices_get_the_targets_statuses(dtype):
    """Whether such a pivot comes out as zero depends on every rounding."""
    for n in (4, 14, 33):
        a = seeded(n).integers(-9, 10, (BATCH, n, n)).astype(dtype)
        a[::2, -1] = a[::2, 0]
        case = Case("getrf", [a], [(dtype, (n, n)), ("int32", (n,)), ("int32", ())])
        with jax.default_device(jax.devices("cpu")[0]):
            expected = case.call_target([a])[2]
        np.testing.assert_array_equal(case.plan(16, encoding.active_isa()).run()[2], expected)


def decomposition_cases(dtype, n, stack=(1,)):
    """Rows of distinct sizes keep the vectors well conditioned, and their signs fixed."""
    shape, values, status = (*stack, n, n), (dtype, (*stack, n)), ("int32", stack)
    a = (normal(seeded(n), (BATCH, *shape), dtype) / 20 + np.diag(np.arange(n) + 1)).astype(dtype)
    yield Case("geqrf", [a], [(dtype, shape), values])
    a = a.copy()
    a[5, ..., 0, 0] = np.nan
    for p in (0, n):
        u, vh = (dtype, (*stack, n, p)), (dtype, (*stack, p, n))
        yield Case("gesdd", [a], [values, u, vh, status])
        for attributes in flags(("lower", "symmetrize")):
            yield Case("syevd", [a], [values, u, status], attributes)


@each_isa
@each_real
def test_small_decompositions(isa, dtype):
    sizes = [(2, ()), (3, (1,)), (3, (2,)), (4, (1,))]
    check((case for size in sizes for case in decomposition_cases(dtype, *size)), isa)


@each_isa
def test_permutations(isa):
    sizes = [(k, n) for n in ORDERS for k in (0, n // 2, n)]
    check(
        (
            Case("lu_pivots_to_permutation", [pivots(seeded(k), (BATCH, k), n)], [("int32", (n,))])
            for k, n in sizes
        ),
        isa,
    )


@each_isa
@pytest.mark.parametrize("dtype", ["float64", "complex64"])
def test_stacks_of_matrices(isa, dtype):
    cases = [*cholesky_cases(dtype, 4, ()), *cholesky_cases(dtype, 3, (2, 3))]
    cases += [*lu_cases(dtype, 3, (2, 3)), *substitution_cases(dtype, 9, (2, 3), (2, 1))]
    check(cases, isa)


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_a_stack_that_shares_its_first_axis(dtype):
    """With the lanes before it, the shared axis lies between two others, which no target takes."""
    shared = list(substitution_cases(dtype, 3, (2, 3), (1, 3)))
    plans = [case.plan(8, ISAS[-1]) for case in shared]
    for case in shared:
        case.operands[:-1] = [np.repeat(x, 2, 1) for x in case.operands[:-1]]
    repeated = run_together([case.plan(8, ISAS[-1]) for case in shared])
    for actual, expected in zip(run_together(plans), repeated, strict=True):
        _assert_members_close(actual[0], expected[0], 3, "")


def adapted_cases(dtype):
    rng, real, status = seeded(), real_dtype(dtype), ("int32", ())
    for n in (0, 2, 5):
        a, tall = (normal(rng, (BATCH, m, n), dtype) for m in (n, n + 2))
        square, hermitian = (dtype, (n, n)), {"lower": True, "symmetrize": True}
        yield Case("expm", [a], [square])
        yield Case("syevd", [a], [(real, (n,)), (dtype, (n, 0)), status], hermitian)
        yield Case("geqrf", [tall], [(dtype, (n + 2, n)), (dtype, (n,))])
        tau, b = normal(rng, (BATCH, n), dtype), normal(rng, (BATCH, n + 2, n + 2), dtype)
        yield Case("geqrf", [tall.mT.copy()], [(dtype, (n, n + 2)), (dtype, (n,))])
        yield Case("orgqr", [tall, tau], [(dtype, (n + 2, n))])
        for left, adjoint in np.ndindex(2, 2):
            flags = {"left": bool(left), "adjoint": bool(adjoint)}
            c = (b[..., 1:] if left else b[:, 1:]).copy()
            yield Case("ormqr", [tall, tau, c], [(dtype, c.shape[1:])], flags)
        yield Case("getrf", [tall], [(dtype, (n + 2, n)), ("int32", (n,)), status])
        yield Case("det", [a], [(dtype, ())])
    if np.dtype(dtype).kind == "c":
        x = normal(rng, (BATCH, 1, 2, 12), dtype)
        yield Case("fft", [x], [(dtype, (1, 2, 12))], {"inverse": True, "scale": np.float64(0.3)})


@each_isa
@each_dtype
def test_other_targets(isa, dtype):
    check(adapted_cases(dtype), isa)


def test_uniform_routines():
    cases = [*lu_cases("float32", 3), *lu_cases("float64", 20), *adapted_cases("complex64")]
    check(cases, ISAS[-1], widths=(1,), varying=False)


def test_a_uniform_routine_in_a_wide_kernel():
    """Its 16 entries are moved as the 16 lanes of one."""
    a = dominant(seeded(), (3, 4, 4), "float64")
    for target, expected in (("inv", np.linalg.inv(a)), ("expm", scipy.linalg.expm(a))):
        plan = Plan((48,), 16)
        given, result = plan.read(a.ravel()), plan.argument(a.dtype, ())
        inputs, outputs = ([plan.argument(a.dtype, (4, 4), varying=False)] for _ in range(2))
        plan.places[inputs[0].array] = plan.places[given.array]
        plan.places[outputs[0].array] = plan.places[result.array]
        outputs += [plan.argument("int32", (), varying=False)] * (target == "inv")
        plan.steps.append(ir.Routine(f"jaxkernels_{target}", {}, inputs, outputs))
        plan.write(result)
        np.testing.assert_allclose(*plan.run(), expected.ravel(), atol=1e-12)


SQUARE = np.ones((BATCH, 2, 2), "float32")
POTRF = Case(
    "potrf", [SQUARE], [("float32", (2, 2)), ("int32", ())], {"lower": True, "symmetrize": False}
)


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (POTRF._replace(target="sytrf"), "jaxkernels_sytrf: this release has no such target"),
        (POTRF._replace(target="fused"), "no such target for a kernel to call"),
        (POTRF._replace(attributes={"lower": True}), "symmetrize is missing"),
        (POTRF._replace(attributes={"lower": 1, "symmetrize": True}), "lower is .* mistyped"),
        (POTRF._replace(operands=[SQUARE, SQUARE]), "wrong number of operands"),
        (POTRF._replace(operands=[SQUARE.astype("int64")]), "no target takes int64"),
        (POTRF._replace(results=[("float32", (3, 3)), ("int32", ())]), "must have n = 2"),
        (Case("getrf", [SQUARE], [("float32", (2, 2)), ("int32", (1,)), ("int32", ())]), "min"),
    ],
)
def test_a_bad_routine_is_refused(case, message):
    with pytest.raises(Exception, match=rf"jaxkernels_fused: step \d: .*{message}"):
        case.plan(4, ISAS[-1]).run()


def test_a_misplaced_result_is_refused():
    plan = POTRF.plan(4, ISAS[-1])
    given, factor = plan.steps[1].inputs[0].array, plan.steps[1].outputs[0].array
    for offset, message in ((16, "overlaps another argument"), (plan.used[False] - 16, "outside")):
        plan.places[factor] = plan.places[given]._replace(offset=offset)
        with pytest.raises(Exception, match=f"step 1: jaxkernels_potrf: .*{message}"):
            plan.run()
