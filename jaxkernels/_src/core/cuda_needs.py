"""What a CUDA library says of a call, and of the GPUs here. Neither needs a GPU."""

from typing import NamedTuple

from jaxkernels._src.core import registry
from jaxkernels._src.core.problem import Problem, is_static
from jaxkernels._src.core.signature import parse_attributes

# What a symbolic size or batch counts as.
_LARGE = 2**20


class Gpu(NamedTuple):
    """The least of the visible GPUs, or an H100 if there is none."""

    multiprocessors: int
    float64_slowdown: int  # The rate of float32 arithmetic over that of float64.
    shared_bytes: int
    unsupported: str | None  # Why the kernels cannot run on one of them.


class Needs(NamedTuple):
    workspace_bytes: int
    obstacle: str | None  # Why the target should not get the call.
    method: str | None = None  # "blocked" or "by vector" where a block cannot hold a member.


def local_gpu() -> Gpu:
    return Gpu(*registry.loader.gpu(registry.LIBRARIES["cuda"].path))


def ask(library: str, target: registry.Target, problem: Problem, *, portable: bool) -> Needs:
    """With `portable`, for every GPU that we support, and otherwise for those here."""
    values = (problem.params[name] for name in parse_attributes(target.attributes))
    # Only a handler that we cannot ask takes text.
    attributes = [0.0 if isinstance(value, str) else float(value) for value in values]

    def with_symbols_as(large: int) -> Needs:
        sizes = {
            letter: size if is_static(size) else large
            for letter, size in problem.sizes.items()
            if len(letter) == 1 and letter.isascii()
        }
        batch = _LARGE if problem.batch is None else max(problem.batch, 1)
        workspace_bytes, limit, error, method = registry.loader.cuda_needs(
            library, target.name, problem.dtype.name, batch, sizes, attributes, portable
        )
        return Needs(workspace_bytes, limit or error, method)

    needs = with_symbols_as(_LARGE)
    if is_static(*problem.sizes.values()):
        return needs
    if needs.obstacle or needs != with_symbols_as(2 * _LARGE):
        return Needs(0, "the CUDA kernel needs a static matrix size")
    return needs
