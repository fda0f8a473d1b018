"""`triton.kernel` and `triton.parameters`."""

from collections.abc import Callable, Mapping
from typing import Any

import jax

from jaxkernels._src.core.signature import Signature
from jaxkernels._src.extend.function import Function, Rule
from jaxkernels._src.extend.user_kernel import Sizes
from jaxkernels._src.triton.binding import Arguments, Grid, Recipe
from jaxkernels._src.triton.ir import Parameter
from jaxkernels._src.triton.lowering import TritonKernel
from jaxkernels._src.triton.sources import ModuleSource, Source, source_of


def kernel(
    source: Any,
    signature: str,
    *,
    grid: Grid,
    arguments: Arguments | None = None,
    aliases: Mapping[int, int] | None = None,
    num_warps: int | None = None,
    num_stages: int | None = None,
    compute_capability: int | None = None,
    sizes: Sizes | None = None,
    jvp: Rule | None = None,
    vjp: Rule | None = None,
    fallback: Callable[..., Any] | None = None,
) -> Callable[..., Any]:
    """Returns a function `f(*operands, **values)` that runs a Triton kernel.

    The kernel is written for one member of a batch, whose arrays are dense and row-major. A scalar
    or constexpr parameter takes its value from the call's keywords, from `arguments`, from a
    dimension of the same name, or from its default.

    Args:
      source: a `@triton.jit` function, or TTIR or TTGIR as text, a path or an MLIR module.
      signature: such as "(M,K),(K,N)->(M,N)". A named array goes to the parameter of that name.
        The others go, in order, to the parameters that have no value.
      grid: one to three sizes, or a function of a dict of the dimensions and the values.
      arguments: a dict of values, or a function of a dict of the dimensions and the keywords that
        returns one. It may also set `num_warps` and `num_stages`, as the keywords may.
      aliases: maps the position of an operand to that of a result, which starts as that operand
        and needs no parameter of its own.
      compute_capability: the GPU to compile for, such as 90. By default this machine's.
      sizes, jvp, vjp, fallback: as for `jaxkernels.extend.kernel`.
    """
    code = source_of(source)
    parsed, aliases = Signature.parse(signature, ""), dict(aliases or {})
    _check_aliases(code.name, parsed, aliases)
    _check_names(code, parsed, aliases)
    options = {"num_warps": num_warps, "num_stages": num_stages}
    given = {name: value for name, value in options.items() if value is not None}
    recipe = Recipe(code, parsed, grid, arguments or {}, given, aliases)
    capability = _choose_capability(code, compute_capability)
    return Function(TritonKernel(recipe, capability, fallback, sizes), jvp, vjp)


def parameters(source: Any, /, *operands: Any, **values: Any) -> tuple[Parameter, ...]:
    """The parameters of a kernel, as its IR declares them.

    `source` is IR in any form that `kernel` takes. Or it is a function that `kernel` has returned,
    followed by the arguments of a call: a `@triton.jit` function has IR only for given types, and
    constexprs, None and the integer 1 are compiled into it.
    """
    if isinstance(source, Function) and isinstance(wrapped := source._kernel, TritonKernel):
        avals = jax.eval_shape(lambda *arrays: arrays, *operands)
        problem = wrapped.problem(avals, {"settings": wrapped.settle(values)})
        return wrapped.binding(avals, problem).module.parameters
    code = source_of(source)
    if not isinstance(code, ModuleSource) or operands or values:
        raise TypeError(
            "parameters takes IR alone, or the result of jaxkernels.triton.kernel with the "
            "arguments of a call"
        )
    return code.parameters


def _check_aliases(name: str, signature: Signature, aliases: Mapping[int, int]) -> None:
    operands, results = signature.operands, signature.results
    for operand, result in aliases.items():
        if operand not in range(len(operands)) or result not in range(len(results)):
            raise ValueError(f"{name}: the signature has no operand {operand} or result {result}")
        if operands[operand].core != results[result].core:
            raise ValueError(
                f"{name}: operand {operand} and result {result} are aliased, so they must have "
                "the same dimensions"
            )
    if len(set(aliases.values())) < len(aliases):
        raise ValueError(f"{name}: two operands are aliased to one result")


def _check_names(code: Source, signature: Signature, aliases: Mapping[int, int]) -> None:
    takers = [name for name in code.parameter_names if name not in code.constexprs]
    for field in (*signature.operands, *signature.results):
        if field.is_named and field.name not in takers:
            raise ValueError(
                f"{code.name}: the signature names {field.name}, but the parameters are {takers}"
            )
    for i, operand in enumerate(signature.operands):
        for j, result in enumerate(signature.results):
            if operand.name == result.name and aliases.get(i) != j:
                raise ValueError(
                    f"{code.name}: {operand.name} is both an operand and a result; to update it in "
                    f"place, pass aliases={{{i}: {j}}}"
                )


def _choose_capability(code: Source, given: int | None) -> int | None:
    if given is not None and (not isinstance(given, int) or given < 70):
        raise ValueError(f"compute_capability must be an integer such as 80 or 90, got {given!r}")
    if given and code.compute_capability not in (None, given):
        raise ValueError(
            f"{code.name}: its TTGIR is for another architecture, sm_{code.compute_capability}, "
            f"not sm_{given}"
        )
    return given or code.compute_capability
