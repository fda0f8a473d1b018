"""Everything that we take from JAX's internals. No other module imports `jax._src`."""

import contextlib
import dataclasses
import functools
import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from jax import export, lax
from jax._src import core as _core
from jax._src import dispatch as _dispatch

# `jax.extend.core` has this too, but importing it would triple the time of `import jaxkernels`.
Primitive = _core.Primitive

Rule = Callable[..., Any]  # A lowering rule.


class InternalsMovedError(Exception):
    """This version of JAX does not keep something where we look for it."""


def apply_eagerly(primitive: Primitive, *args: Any, **params: Any) -> Any:
    return _dispatch.apply_primitive(primitive, *args, **params)


def match_manual_axes(*arrays: Any) -> Sequence[Any]:
    """Under `shard_map`, marks all the arrays as varying over the axes that any of them does."""
    return _core.auto_insert_reshard(*arrays)


def is_tracing() -> bool:
    """Whether a transformation is calling the code at hand. False if JAX will not say."""
    return not getattr(_core, "trace_state_clean", lambda: True)()


def check_for_nans(primitive: Primitive) -> None:
    """Has `checkify`'s `nan_checks` look at the primitive's results, if JAX still lets us."""
    with contextlib.suppress(ImportError, AttributeError):
        from jax._src import checkify

        checkify.error_checks[primitive] = functools.partial(checkify.nan_error_check, primitive)


def why_xla_rejects(name: str, handler: Any) -> str | None:
    """Registers an FFI handler for the CPU at once, whereas JAX would wait for the backend."""
    try:
        from jax._src.lib import _jax

        _jax.register_custom_call_target(name, handler, "cpu", 1)
    except (ImportError, AttributeError, TypeError):
        return None  # We cannot ask.
    except RuntimeError as error:
        return str(error)
    return None


def result_type(name: str) -> Any:
    """One of the named tuples that `jax.numpy.linalg` returns."""
    from jax._src.numpy import linalg

    return getattr(linalg, name)


def stock_primitive(name: str) -> Primitive:
    """One of JAX's primitives. Some of those for linear algebra are private."""
    try:
        from jax._src.lax import linalg

        return getattr(lax if name in ("dot_general", "fft") else linalg, f"{name}_p")
    except (ImportError, AttributeError) as error:
        raise InternalsMovedError(f"cannot find the primitive {name}: {error}") from error


def stock_lowering(primitive: Primitive, platform: str) -> Rule | None:
    """The rule that now lowers `primitive` on `platform`, if there is one."""
    try:
        from jax._src.interpreters import mlir

        for_platform = mlir._platform_specific_lowerings[platform]
        entry = for_platform.get(primitive) or mlir._lowerings.get(primitive)
        return None if entry is None else entry.rule
    except (ImportError, AttributeError, KeyError, TypeError) as error:
        raise InternalsMovedError(f"cannot read JAX's table of lowerings: {error}") from error


def swap(table: dict[Any, Any], key: Any, value: Any, undo: contextlib.ExitStack) -> None:
    """Sets an entry, or removes it if `value` is None. `undo` spares what others set later."""

    def put(entry: Any) -> None:
        if entry is None:
            table.pop(key, None)
        else:
            table[key] = entry

    before = table.get(key)
    put(value)
    undo.callback(lambda: put(before) if table.get(key) is value else None)


def register(primitive: Primitive, rules: Mapping[str, Rule], undo: contextlib.ExitStack) -> None:
    """Registers rules by platform, until `undo` is closed."""
    try:
        from jax._src.interpreters import mlir

        for platform, rule in rules.items():
            table = mlir._platform_specific_lowerings[platform]
            # JAX inlines ours, or not, as it did the rule before. Any entry will do for no rule.
            model = table.get(primitive) or mlir._lowerings.get(primitive)
            model = model or mlir._lowerings[lax.neg_p]
            swap(table, primitive, dataclasses.replace(model, rule=rule), undo)
    except (ImportError, AttributeError, KeyError, TypeError) as error:
        raise InternalsMovedError(f"cannot register a lowering: {error}") from error


def _by_platform(primitive: Primitive, rules: Mapping[str, Rule], default: Rule | None) -> Rule:
    """One rule that chooses among several."""
    from jax._src.interpreters import mlir

    choose = mlir.lower_per_platform

    def rule(ctx: Any, /, *args: Any, **params: Any) -> Any:
        ctx = ctx.replace(avals_out=list(ctx.avals_out))
        return choose(ctx, str(primitive), dict(rules), default, _core.no_effects, *args, **params)

    return rule


def register_uncached(
    primitive: Primitive, rules: Mapping[str, Rule], undo: contextlib.ExitStack
) -> None:
    """Like `register`, for rules that see the operations which made their operands.

    JAX cannot lower an uncached primitive for several platforms at once, so all the primitive's
    rules become one that does the choosing. On InternalsMovedError nothing has changed.
    """
    try:
        from jax._src.interpreters import mlir

        tables, uncached = mlir._platform_specific_lowerings, mlir._uncacheable_primitives
        present = {name: table for name, table in list(tables.items()) if primitive in table}
        merged = {name: table[primitive].rule for name, table in present.items()} | dict(rules)
        common = mlir._lowerings[primitive]
        ours = dataclasses.replace(common, rule=_by_platform(primitive, merged, common.rule))
    except (ImportError, AttributeError, KeyError, TypeError) as error:
        raise InternalsMovedError(f"cannot register an uncached lowering: {error}") from error
    # In this order and its reverse, every step leaves a table that another thread can lower with.
    swap(mlir._lowerings, primitive, ours, undo)
    for table in present.values():
        swap(table, primitive, None, undo)
    if primitive not in uncached:
        uncached.add(primitive)
        undo.callback(uncached.discard, primitive)


def lower_watching(
    traced: Any,
    primitives: Iterable[Primitive],
    watch: Callable[[Primitive, str, Rule | None], Rule],
) -> Any:
    """`traced.lower()`, with `watch(primitive, platform, its rule)` in place of these rules.

    JAX's tables stay as they are, so other threads see nothing of it.
    """

    def watched(primitive: Primitive, ctx: Any, /, *args: Any, **params: Any) -> Any:
        platforms = {*ctx.module_context.platforms, "cpu"}  # The last is for `compute_on`.
        rules = {p: watch(primitive, p, stock_lowering(primitive, p)) for p in platforms}
        return _by_platform(primitive, rules, None)(ctx, *args, **params)

    try:
        from jax._src.interpreters import mlir

        pairs: Any = tuple((p, functools.partial(watched, p)) for p in primitives)
        options = {"_private_parameters": mlir.LoweringParameters(override_lowering_rules=pairs)}
        inspect.signature(traced.lower).bind(**options)
    except (ImportError, AttributeError, TypeError) as error:
        raise InternalsMovedError(f"cannot watch a lowering: {error}") from error
    try:
        return traced.lower(**options)
    except (RuntimeError, ValueError) as error:
        if "lowering_platforms" not in str(error):
            raise
    # An abstract mesh names no device.
    return traced.lower(lowering_platforms=(export.default_export_platform(),), **options)


def platforms_of(lowered: Any) -> tuple[str, ...]:
    named = getattr(getattr(lowered, "_lowering", None), "_platforms", None)
    return tuple(named or [export.default_export_platform()])


def edit_modules(edit: Callable[..., None], undo: contextlib.ExitStack) -> None:
    """Calls `edit(module, platform, callbacks)` on what is lowered to run, if JAX still lets us."""

    def lower_and_edit(*args: Any, **options: Any) -> Any:
        result = lower(*args, **options)
        exporting = getattr(options.get("lowering_parameters"), "for_export", True)
        if len(platforms := tuple(options.get("platforms", ()))) == 1 and not exporting:
            edit(result.module, *platforms, result.host_callbacks)
        return result

    with contextlib.suppress(ImportError, AttributeError):
        from jax._src.interpreters import mlir

        lower = mlir.lower_jaxpr_to_module
        swap(vars(mlir), "lower_jaxpr_to_module", lower_and_edit, undo)


def with_devices(ctx: Any, devices: Sequence[Any]) -> Any:
    """A lowering context that names its devices, as `custom_partitioning` needs."""
    module = ctx.module_context
    axes = dataclasses.replace(
        module.axis_context, device_assignment=tuple(devices), abstract_mesh=None
    )
    return ctx.replace(module_context=module.replace(axis_context=axes))


def is_exporting(ctx: Any) -> bool:
    return ctx.module_context.lowering_parameters.for_export


def partition_count(ctx: Any) -> int:
    """Over how many devices XLA may split the operation being lowered."""
    axes = ctx.module_context.axis_context
    if hasattr(axes, "manual_axes"):
        count = 1
        for name, size in axes.mesh.shape.items():
            count *= 1 if name in axes.manual_axes else size
        return count
    return getattr(axes, "num_devices", 1)


def with_vjp(exported: Any, make_vjp: Callable[[], Any]) -> Any:
    """A copy of an `Exported` whose `vjp()` is `make_vjp()`."""
    return dataclasses.replace(exported, _get_vjp=lambda _: make_vjp())


def hlo_text_to_proto(text: str) -> bytes:
    from jax._src.lib import xla_client

    return xla_client.hlo.hlo_module_from_text(text).as_serialized_hlo_module_proto()
