"""Solves whose derivatives come from the equation, not from the way that it is solved."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import lax

from jaxkernels._src.core import jax_compat

Tree = TypeVar("Tree")


def varying_alike(*trees: Any) -> Any:
    """For all that a linear solve takes or closes over: under `shard_map`, JAX needs it so."""
    leaves, structure = jax.tree.flatten(trees)
    return jax.tree.unflatten(structure, jax_compat.match_manual_axes(*leaves))


def solve_self_adjoint(
    operator: Callable[[Tree], Tree], solve: Callable[[Tree], Tree], b: Tree
) -> Tree:
    """`solve(b)`, where `solve` inverts `operator`. Only derivatives evaluate `operator`."""

    def conjugate(x: Tree) -> Tree:
        return jax.tree.map(jnp.conj, x)

    return lax.custom_linear_solve(
        operator, b, lambda _, x: solve(x), lambda _, x: conjugate(solve(conjugate(x)))
    )
