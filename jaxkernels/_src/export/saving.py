"""Writing modules for the runner."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jax.export import Exported

from jaxkernels._src.core import modules, registry
from jaxkernels._src.core.drafts import write_file
from jaxkernels._src.export import formats, rewriting, runnable
from jaxkernels._src.export.program import Program
from jaxkernels._src.export.specialize import drop_placement, specialize


def save(
    exported: Exported, path: str | os.PathLike[str], *shapes: Any, platform: str | None = None
) -> None:
    """Writes a static module for `jaxkernels-run` and `load`.

    The module takes the leaves of the function's arguments, and returns those of its result.

    Args:
      exported: the result of `export`.
      path: the file to write. It is left as it was if anything fails.
      shapes: for each argument a tuple of integers, an array or a `jax.ShapeDtypeStruct`, or a
        pytree of them. They may be left out if no size is symbolic.
      platform: "cpu" or "cuda", if `exported` is for both. By default "cpu".

    Raises:
      ValueError: if the shapes do not fit, or the module calls a target that the runner lacks.
    """
    if not isinstance(exported, Exported):
        raise TypeError(f"exported must be a jax.export.Exported, got {type(exported).__name__}")
    with modules.context():
        program = Program.of(exported)
        platform = program.choose_platform(platform)
        if platform not in exported.platforms:
            raise ValueError(f"the module is for {', '.join(exported.platforms)}, not {platform}")
        data = _finish(specialize(program, shapes, platform), platform)
    write_file(Path(path), data)


def upgrade(module: bytes | str, *shapes: Any, platform: str | None = None) -> bytes:
    """Returns a module for `jaxkernels-run` and `load`, with JAX's calls rewritten to our targets.

    Args:
      module: StableHLO bytecode or text, HLO text, an HloModuleProto or a serialised `Exported`,
        from an old or a current JAX.
      shapes: as for `save`, if the module has symbolic sizes.
      platform: "cpu" or "cuda". By default "cpu", unless an `Exported` is not for that.

    Raises:
      ValueError: if `module` is none of these, or has a call that cannot be rewritten.
    """
    if not isinstance(module, str | bytes | bytearray | memoryview):
        raise TypeError(f"module must be bytes or text, got {type(module).__name__}")
    with modules.context(), modules.failing_as("the module is malformed"):
        program = formats.read(module.encode() if isinstance(module, str) else bytes(module))
        platform = program.choose_platform(platform)
        static = specialize(program, shapes, platform)
        rewriting.rewrite_calls(static, platform)
        return _finish(static, platform)


def _finish(module: Any, platform: str) -> bytes:
    drop_placement(module)
    runnable.fill_allocations(module)
    if missing := runnable.missing_targets(module, [platform]):
        raise ValueError(
            f"the runner has no {platform} target named {', '.join(missing)}. "
            + _advice(missing, platform)
        )
    return runnable.serialize(module)


def _advice(missing: Sequence[str], platform: str) -> str:
    library = registry.LIBRARIES[platform]
    if not library.targets:
        return f"Our {platform} kernels are {library.state}."
    if any(target.name in missing for target in registry.targets()):
        return "Choose the other platform."
    advice = "jaxkernels.explain says which calls our kernels serve."
    if any(map(rewriting.forms_of, missing)):
        advice += " JAX's own functions use them inside jaxkernels.enabled(), or after upgrade."
    return advice
