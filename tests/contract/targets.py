"""The calls of targets that a row of the table makes."""

import functools

import jax
import jax.extend.core

from contract.table import WHOLE
from jaxkernels._src.factory.kernel import KERNELS
from support.contract import with_gradients


def _equations(jaxpr):
    for equation in jaxpr.eqns:
        yield equation
        for inner in jax.extend.core.jaxprs_in_params(equation.params):
            yield from _equations(inner)


def calls_in(row, n):
    """The target and the Problem of each call in the row's results and gradients, at one order."""
    operands = row.make((2,), "float32", n)
    for fn in [row.raw, with_gradients(row.raw)][: 1 + row.differentiable]:
        for equation in _equations(jax.make_jaxpr(fn)(*operands).jaxpr):
            if kernel := KERNELS.get(equation.primitive):
                types = [x.aval for x in equation.invars]
                yield kernel.target, kernel.problem(types, equation.params)


@functools.cache
def targets_of(row):
    return {target for target, _ in calls_in(row, row.order)}


def forms_of(target, n):
    """The distinct sizes and attributes with which the table calls a target at one order."""
    rows = [row for row in WHOLE if target in targets_of(row) and (n or row.takes_empty_matrices)]
    problems = [problem for row in rows for name, problem in calls_in(row, n) if name == target]
    forms = [{**problem.sizes, **problem.params} for problem in problems]
    return list({repr(form): form for form in forms}.values())
