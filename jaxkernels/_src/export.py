"""`jax.export.export`, keeping our targets."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax.export import DisabledSafetyCheck, Exported

from jaxkernels._src import registry, routing


def export(
    jitted: Any,
    *,
    platforms: Sequence[str] | None = None,
    disabled_checks: Sequence[DisabledSafetyCheck] = (),
) -> Callable[..., Exported]:
    """Like `jax.export.export`, but the module calls our targets.

    Plain `jax.export.export` also works, and lowers our functions to stock JAX. A process that
    runs a module made here must first `import jaxkernels`.
    """
    names = sorted({target.name for target in registry.targets()})
    checks = [*disabled_checks, *map(DisabledSafetyCheck.custom_call, names)]

    def export_for(*args: Any, **kwargs: Any) -> Exported:
        with routing.EXPORTING_TARGETS(True):
            exporter = jax.export.export(jitted, platforms=platforms, disabled_checks=checks)
            return exporter(*args, **kwargs)

    return export_for
