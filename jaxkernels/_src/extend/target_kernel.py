"""`extend.kernel`: a function that calls a target of a user's library."""

import numbers
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from jaxkernels._src.core import cuda_needs, registry
from jaxkernels._src.core.problem import Problem
from jaxkernels._src.core.signature import Signature
from jaxkernels._src.extend.function import Function, Rule
from jaxkernels._src.extend.user_kernel import Settings, Sizes, UserKernel
from jaxkernels._src.factory import custom_call

# By NumPy's letter for the kind of an attribute's type.
_ACCEPTED: dict[str, Any] = {
    "b": bool | np.bool_,
    "i": numbers.Integral,
    "u": numbers.Integral,
    "f": numbers.Real,
    "U": str,
}


class TargetKernel(UserKernel):
    def settle(self, keywords: Mapping[str, Any]) -> Settings:
        settings, declared = super().settle(keywords), self.signature.attributes
        if unknown := set(settings) - set(declared) - self.dtype_settings:
            raise TypeError(
                f"{self.name}: unexpected argument {min(unknown)}; its registration declares "
                f"the attributes {list(declared)}"
            )
        for name, kind in declared.items():
            if name not in settings:
                raise TypeError(f"{self.name}: missing the attribute {name}")
            value, dtype = settings[name], np.dtype(kind)
            fits = isinstance(value, _ACCEPTED[dtype.kind]) and (
                dtype.kind not in "iu" or np.iinfo(dtype).min <= int(value) <= np.iinfo(dtype).max
            )
            if not fits:
                raise TypeError(f"{self.name}: {name} must be {dtype.name}, got {value!r}")
        return settings

    def _why_fallback(self, platform: str, problem: Problem) -> str | None:
        target = registry.USER_TARGETS.get(platform, {}).get(self.target)
        if target is None:
            return f"no {platform} kernel"
        if target.dtypes and problem.dtype.name not in target.dtypes:
            return f"no {platform} kernel for {problem.dtype}"
        return self._needs(platform, problem).obstacle

    def _needs(self, platform: str, problem: Problem) -> cuda_needs.Needs:
        if platform != "cuda":
            return cuda_needs.Needs(0, None)
        target = registry.USER_TARGETS[platform][self.target]
        return cuda_needs.ask(registry.USER_CUDA_PATHS[self.target], target, problem, portable=True)

    def _emit(
        self, ctx: Any, platform: str, problem: Problem, operands: Sequence[Any]
    ) -> Sequence[Any]:
        workspace = self._needs(platform, problem).workspace_bytes
        return custom_call.emit(ctx, self.target, self.signature, problem, operands, workspace)


def kernel(
    name: str,
    signature: str | None = None,
    *,
    sizes: Sizes | None = None,
    jvp: Rule | None = None,
    vjp: Rule | None = None,
    fallback: Callable[..., Any] | None = None,
) -> Callable[..., Any]:
    """Returns a function `f(*operands, **attributes)` that calls a loaded target.

    Axes before the signature's are batch axes. They broadcast, and the handler gets the whole batch
    in one call. The rules and the fallback are written for one member, and also receive the
    attributes as keywords. Where there are several results, they come as a tuple.

    Args:
      name: the target, which `load_library` has registered.
      signature: such as "(n,n),(n)->(n)". By default the registration's, with which it must agree.
      sizes: takes a dict of the operands' dimensions and the attributes, and returns one of the
        dimensions that only results have.
      jvp: `jvp(operands, results, tangents)` returns the results' tangents.
      vjp: `vjp(operands, results, cotangents)` returns the operands' cotangents. If both are given,
        forward mode uses `jvp` and reverse mode `vjp`.
      fallback: the same function in plain JAX, for platforms and dtypes that the target lacks, and
        for plain `jax.export`.
    """
    rows = [table[name] for table in registry.USER_TARGETS.values() if name in table]
    if not rows:
        loaded = sorted({known for table in registry.USER_TARGETS.values() for known in table})
        raise ValueError(f"load_library has registered no target {name!r}, only {loaded}")
    declared = next((row.signature for row in rows if row.signature), None)
    text = declared if signature is None else signature
    if text is None:
        raise ValueError(f"{name} was registered without a signature, so pass one")
    parsed = Signature.parse(text, rows[0].attributes)
    if declared and not parsed.agrees_with(Signature.parse(declared, "")):
        raise ValueError(f"{name} was registered with the signature {declared!r}, not {text!r}")
    listed = (dtype for row in rows for dtype in row.dtypes)
    takes_any = fallback is not None or not all(row.dtypes for row in rows)
    dtypes = () if takes_any else tuple(dict.fromkeys(listed))
    return Function(
        TargetKernel(name, parsed, fallback=fallback, sizes=sizes, dtypes=dtypes), jvp, vjp
    )
