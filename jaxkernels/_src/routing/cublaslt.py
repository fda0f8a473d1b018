"""Which products cuBLASLt serves, of those that the small kernels do not."""

from collections.abc import Sequence
from typing import Any

from jaxkernels._src import routing
from jaxkernels._src.core import registry
from jaxkernels._src.core.problem import Dim, Problem, is_one, is_static

# XLA times its own kernels and cuBLASLt's while compiling; a handler must take cuBLASLt's first
# guess. On batches of squares up to this size, that ran at 0.8 to 1.0 times XLA's speed on an H100.
_LONGEST_TUNED_SIDE = 128
# Under jit, a call of ours takes 13 µs longer than XLA's, which only an epilogue can then repay.
_FEWEST_PLAIN_TERMS = 2**25


def is_exact_in_float32(terms: Dim) -> bool:
    """For a sum of int8 products. Untuned, XLA's int8 kernel on a GPU can count each one twice."""
    return is_static(terms) and terms * 128**2 <= 2**24


def _is_one_strided_batch(problem: Problem, avals: Sequence[Any]) -> bool:
    """Whether each operand belongs to one member or to all, and the scales to all."""
    rank = len(problem.batch_shape)
    shapes = [aval.shape[:rank] for aval in avals]
    strided = [shape == problem.batch_shape for shape in shapes[:4]] + [False, False]
    return all(own or all(map(is_one, shape)) for own, shape in zip(strided, shapes, strict=True))


def _why_slower(problem: Problem, avals: Sequence[Any]) -> str | None:
    m, k, n = (problem.sizes[letter] for letter in "mkn")
    if problem.dtype == "int8" and not is_exact_in_float32(k):
        return None
    if all(map(is_one, avals[1].shape[:-2])) and not problem.params["transpose_a"]:
        m *= problem.batch or _LONGEST_TUNED_SIDE + 1  # The members are rows of one product.
    if min(m, k, n) <= _LONGEST_TUNED_SIDE:
        return "XLA's tuned product is faster where a side is this short"
    is_plain = not problem.params["activation"] and all(x.shape[-1] == 0 for x in avals[2:4])
    is_brief = problem.batch == 1 and m * k * n < _FEWEST_PLAIN_TERMS
    if is_plain and is_brief and not routing.EXPORTING_TARGETS.value:
        return "XLA launches so small a product sooner"
    rows = (avals[0].shape[-1], avals[1].shape[-1], n)
    if problem.dtype.itemsize in (2, 4) and any(row * problem.dtype.itemsize % 16 for row in rows):
        return "XLA's tuned product is faster where rows are not multiples of 16 bytes"
    return None


def why_stock(target: str, problem: Problem, avals: Sequence[Any]) -> str | None:
    library = registry.LIBRARIES["cuda"]
    if not library.targets:
        return f"the cuda kernels are {library.state}"
    if reason := routing.why_not_on_these_gpus():
        return reason
    if target not in library.targets:
        return "the cuda kernels were built without cuBLASLt"
    sides = [problem.sizes[letter] for letter in "mkn"]
    if 0 in (*sides, *problem.batch_shape):
        return "the product is empty"
    if not _is_one_strided_batch(problem, avals):
        return "cuBLASLt would need several calls for this broadcast"
    if not is_static(*sides):
        return "integers are padded to a static size" if problem.dtype.kind == "i" else None
    if max(sides) >= 2**31:
        return "cuBLASLt takes sides below 2^31"
    return _why_slower(problem, avals)
