"""`jax.export.export`, keeping our targets."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax.export import DisabledSafetyCheck, Exported

from jaxkernels._src import overrides, routing
from jaxkernels._src.core import jax_compat, registry
from jaxkernels._src.export import runnable


def export(
    jitted: Any,
    *,
    platforms: Sequence[str] | None = None,
    disabled_checks: Sequence[DisabledSafetyCheck] = (),
) -> Callable[..., Exported]:
    """Like `jax.export.export`, but the module and its gradients call our targets.

    Plain `jax.export.export` also works, and lowers our functions to stock JAX. A process that
    runs a module made here must first `import jaxkernels`.
    """

    def export_for(*args: Any, **kwargs: Any) -> Exported:
        names = sorted({registry.CUBIN_LAUNCHER, *(target.name for target in registry.targets())})
        checks = [*disabled_checks, *map(DisabledSafetyCheck.custom_call, names)]
        exporter = jax.export.export(jitted, platforms=platforms, disabled_checks=checks)
        return _keeping_targets(overrides.ACTIVE.value, lambda: exporter(*args, **kwargs))

    return export_for


def _keeping_targets(enabled: frozenset[str], make: Callable[[], Exported]) -> Exported:
    with routing.EXPORTING_TARGETS(True), overrides.activated(enabled, hooks=True):
        try:
            exported = make()
        except NotImplementedError as error:
            if "callback" not in str(error):
                raise
            raise NotImplementedError(f"{error}. {runnable.CALLBACK_ADVICE}") from error
    # JAX exports a gradient only when asked for it, by which time these settings have ended.
    return jax_compat.with_vjp(exported, functools.partial(_keeping_targets, enabled, exported.vjp))
