"""`enable()` and its kin: sending JAX's own primitives to our kernels."""

import contextlib
import functools
import importlib
import threading
import warnings
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal, NamedTuple

import jax
from jax.interpreters import mlir

from jaxkernels._src import routing
from jaxkernels._src.core import jax_compat, registry, whole_functions
from jaxkernels._src.factory import stock
from jaxkernels._src.overrides import functions, in_place
from jaxkernels._src.routing import cost_model

Names = str | Iterable[str] | None
Fuse = bool | Literal["always"] | None


class Fusing(NamedTuple):
    always: bool
    excluded: frozenset[str]  # StableHLO operations and targets.
    explaining: bool = False  # Lowers as for fusion, but leaves the module unfused.


# The enabled operations. It is part of JAX's cache keys, so a change takes effect at once.
ACTIVE = jax.make_user_context(frozenset())
# Likewise: a Fusing, or None.
FUSING = jax.make_user_context(None)

_lock = threading.RLock()
# Our hooks are in JAX while `enable()` or a `with` block needs them. Closing this takes them out.
_installed: contextlib.ExitStack | None = None
_holders: set[object] = set()


def operations() -> frozenset[str]:
    importlib.import_module("jaxkernels._src.primitives.every")  # Left out of `import jaxkernels`.
    return frozenset(stock.CHOOSERS)


def decide(
    name: str, platform: str, ctx: Any, params: Mapping[str, Any]
) -> tuple[stock.Replacement | None, str | None]:
    """For a call of a stock primitive: what lowers in its place, and why no target serves it."""
    choice = stock.choose(name, ctx.avals_in, params)
    if isinstance(choice, str):
        return None, choice
    if reason := routing.why_no_targets(ctx, platform):
        return None, reason
    reason = choice.why_stock(platform, ctx.avals_in, jax_compat.partition_count(ctx))
    if name not in ACTIVE.value:
        return None, reason or "not enabled; see jaxkernels.enable()"
    guarded = choice.guard_stock and ctx.avals_in[0].dtype.name in choice.kernel.dtypes
    return choice if guarded or not reason else None, reason


def _lower(
    name: str,
    platform: str,
    stock_rule: jax_compat.Rule | None,
    ctx: Any,
    /,
    *args: Any,
    **params: Any,
) -> Any:
    choice, reason = decide(name, platform, ctx, params) if name in ACTIVE.value else (None, None)
    if choice is None:
        if stock_rule is None:
            raise NotImplementedError(f"JAX has no lowering of {name} for {platform}")
        return stock_rule(ctx, *args, **params)
    rule = mlir.lower_fun(lambda *xs: choice(*xs))
    if reason:
        with ACTIVE(ACTIVE.value - {name}):  # The fallback calls this very primitive.
            return rule(ctx, *args)
    if choice.verbatim and (direct := jax_compat.stock_lowering(choice.kernel.primitive, platform)):
        return direct(ctx, *args, **choice.params)
    return rule(ctx, *args)


def _fuse(module: Any, platform: str, callbacks: list[Any], fusing: Fusing) -> None:
    try:
        from jaxkernels._src.fusion import fallbacks, pipeline  # Left out of `import jaxkernels`.

        pipeline.fuse(module, platform, fusing.always, fusing.excluded)
        fallbacks.defer(module, platform, callbacks)
    except Exception as error:
        if fusing.always:
            raise
        warnings.warn(
            f"jaxkernels could not fuse a program, which runs unfused: {error!r}. "
            'With enable(fuse="always") this is raised.',
            RuntimeWarning,
            stacklevel=1,
        )


def _edit(module: Any, platform: str, callbacks: list[Any]) -> None:
    fusing = FUSING.value
    if fusing and not fusing.explaining and platform in cost_model.PLATFORMS:
        _fuse(module, platform, callbacks, fusing)
    if ACTIVE.value and platform == "cpu":
        in_place.mark(module)


def _install(undo: contextlib.ExitStack) -> None:
    """Every change that we make to JAX. Each leaves its own undoing on the stack."""
    for name in operations():
        primitive = jax_compat.stock_primitive(name)
        rules = {
            platform: functools.partial(
                _lower, name, platform, jax_compat.stock_lowering(primitive, platform)
            )
            for platform in registry.LIBRARIES
        }
        # A product looks at the operations that made its operands.
        register = jax_compat.register_uncached if name == "dot_general" else jax_compat.register
        register(primitive, rules, undo)
    functions.install(lambda: ACTIVE.value, undo)
    whole_functions.install(
        lambda exporting: routing.EXPORTING_TARGETS.value if exporting else FUSING.value, undo
    )
    jax_compat.edit_modules(_edit, undo)


def _hold(holder: object, stacklevel: int) -> bool:
    """Keeps our hooks in JAX until `_release(holder)`. Returns whether that could be done."""
    global _installed
    with _lock:
        if not _installed:
            try:
                with contextlib.ExitStack() as undo:
                    _install(undo)
                    _installed = undo.pop_all()
            except jax_compat.InternalsMovedError as error:
                warnings.warn(
                    f"jaxkernels cannot hook into JAX {jax.__version__} ({error}), so JAX's own "
                    "functions are unchanged. Those in jaxkernels.linalg still use our kernels.",
                    RuntimeWarning,
                    stacklevel=stacklevel + 1,
                )
                return False
        _holders.add(holder)
        return True


def _release(holder: object) -> None:
    global _installed
    with _lock:
        _holders.discard(holder)
        if _installed and not _holders:
            _installed.close()
            _installed = None


@contextlib.contextmanager
def activated(
    names: frozenset[str], fusing: Fusing | None = None, *, hooks: bool = False
) -> Iterator[None]:
    """Sets ACTIVE and FUSING on this thread, with our hooks in place if they or `hooks` ask."""
    holder = object()
    try:
        # The warning goes past two generators and their managers, to the caller of `enabled`.
        held = bool(names or fusing or hooks) and _hold(holder, stacklevel=5)
        with ACTIVE(names if held else frozenset()), FUSING(fusing if held else None):
            yield
    finally:
        _release(holder)


def _select(only: Names, exclude: Names, fuse: Fuse) -> tuple[frozenset[str], Fusing | None]:
    if not (fuse is None or isinstance(fuse, bool) or (isinstance(fuse, str) and fuse == "always")):
        raise ValueError(f'fuse must be True, False or "always", got {fuse!r}')
    known = operations()

    def parse(argument: str, names: str | Iterable[str]) -> frozenset[str]:
        given = frozenset([names] if isinstance(names, str) else names)
        if unknown := given - known:
            raise ValueError(
                f"{argument} names unknown operations {sorted(unknown, key=str)}; "
                f"the operations are {sorted(known)}"
            )
        return given

    excluded = parse("exclude", exclude or ())
    names = (known if only is None else parse("only", only)) - excluded
    if not (only is None if fuse is None else fuse):
        return names, None
    # The other excluded operations lower to stock's targets, which no kernel holds.
    return names, Fusing(fuse == "always", excluded & {"dot_general"})


def enable(*, only: Names = None, exclude: Names = None, fuse: Fuse = None) -> None:
    """Sends JAX's linear algebra to our kernels and fuses whole programs, on every thread.

    Args:
      only: the operations to send, named as in `jax.lax` and `jax.lax.linalg`. By default, all.
      exclude: operations to leave with stock JAX. They are never fused.
      fuse: whether to compile batched programs and loops into single kernels, where that is
        predicted to pay. By default, true unless `only` is given. With "always", whatever can be
        fused is, and an internal error is raised instead of becoming a warning.

    Each call replaces the choice made by the last.
    """
    names, fusing = _select(only, exclude, fuse)
    with _lock:
        held = _hold(enable, stacklevel=2)
        ACTIVE.set_global(names if held else frozenset())
        FUSING.set_global(fusing if held else None)


def disable() -> None:
    """Undoes `enable()`, leaving JAX as it was. Our own namespaces use our kernels regardless."""
    with _lock:
        ACTIVE.set_global(frozenset())
        FUSING.set_global(None)
        _release(enable)


@contextlib.contextmanager
def enabled(*, only: Names = None, exclude: Names = None, fuse: Fuse = None) -> Iterator[None]:
    """Like `enable()` within a `with` block, on the calling thread alone.

    It acts on what JAX compiles within the block, so it belongs around the call of a transformed
    function, and warns inside one.
    """
    names, fusing = _select(only, exclude, fuse)
    if (names, fusing) != (ACTIVE.value, FUSING.value) and jax_compat.is_tracing():
        warnings.warn(
            "jaxkernels.enabled() is inside a function that JAX is tracing, and has no effect on "
            "what is compiled after the block ends. Put the block around the call of the "
            "transformed function, call jaxkernels.enable() first, or use jaxkernels.linalg.",
            RuntimeWarning,
            stacklevel=3,
        )
    with activated(names, fusing):
        yield
