"""Which products are worth taking from XLA, on any platform."""

from collections.abc import Callable

from jaxkernels._src.core.problem import Problem, is_static

XLA_IS_FASTER = "XLA is faster at this size, or too close to risk a fusion"
_FUSED_PRODUCT = "XLA fuses it with its neighbours"
# What a symbolic batch counts as.
_LARGE_BATCH = 2**20


def why_xla_product(pays: Callable[..., bool], problem: Problem) -> str | None:
    m, k, n = (problem.sizes[letter] for letter in "mkn")
    if not is_static(m, k, n):
        return "its matrices have a symbolic size"
    if k <= 1 or m * n <= 1:
        return _FUSED_PRODUCT
    batch = _LARGE_BATCH if problem.batch is None else problem.batch
    return None if pays(problem, batch, m, k, n) else XLA_IS_FASTER
