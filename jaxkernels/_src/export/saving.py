"""Writing modules for the runner."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from jax.export import Exported
from jax.interpreters import mlir
from jax.interpreters.mlir import ir

from jaxkernels._src.core import modules, registry
from jaxkernels._src.core.drafts import write_file
from jaxkernels._src.export import formats, fused_format, rewriting, runnable
from jaxkernels._src.export.program import Program
from jaxkernels._src.export.specialize import drop_placement, specialize

Fuse = bool | Literal["always"]


def save(
    exported: Exported,
    path: str | os.PathLike[str],
    *shapes: Any,
    platform: str | None = None,
    fuse: Fuse = False,
) -> None:
    """Writes a static module for `jaxkernels-run` and `load`.

    The module takes the leaves of the function's arguments, and returns those of its result.

    Args:
      exported: the result of `export`.
      path: the file to write. It is left as it was if anything fails.
      shapes: for each argument a tuple of integers, an array or a `jax.ShapeDtypeStruct`, or a
        pytree of them. They may be left out if no size is symbolic.
      platform: "cpu" or "cuda", if `exported` is for both. By default "cpu".
      fuse: whether the module also carries fused kernels as machine code, where they are predicted
        to pay, or with "always" wherever they can be made. Running it then needs no compiler.

    Raises:
      ValueError: if the shapes do not fit, the module calls a target that the runner lacks, or this
        machine cannot generate the code that `fuse` asks for.
    """
    if not isinstance(exported, Exported):
        raise TypeError(f"exported must be a jax.export.Exported, got {type(exported).__name__}")
    with modules.context():
        program = Program.of(exported)
        platform = program.choose_platform(platform)
        if platform not in exported.platforms:
            raise ValueError(f"the module is for {', '.join(exported.platforms)}, not {platform}")
        data = _finish(specialize(program, shapes, platform, bool(fuse)), platform, fuse)
    write_file(Path(path), data)


def upgrade(
    module: bytes | str, *shapes: Any, platform: str | None = None, fuse: Fuse = False
) -> bytes:
    """Returns a module for `jaxkernels-run` and `load`, with JAX's calls rewritten to our targets.

    Args:
      module: StableHLO bytecode or text, HLO text, an HloModuleProto or a serialised `Exported`,
        from an old or a current JAX.
      shapes: as for `save`, if the module has symbolic sizes.
      platform: "cpu" or "cuda". By default "cpu", unless an `Exported` is not for that.
      fuse: as for `save`. Any code that `module` already carries is dropped.

    Raises:
      ValueError: if `module` is none of these, or has a call that cannot be rewritten.
    """
    if not isinstance(module, str | bytes | bytearray | memoryview):
        raise TypeError(f"module must be bytes or text, got {type(module).__name__}")
    with modules.context(), modules.failing_as("the module is malformed"):
        program = formats.read(module.encode() if isinstance(module, str) else bytes(module))
        platform = program.choose_platform(platform)
        static = specialize(program, shapes, platform, bool(fuse))
        rewriting.rewrite_calls(static, platform)
        return _finish(static, platform, fuse)


def _finish(module: Any, platform: str, fuse: Fuse) -> bytes:
    if not (isinstance(fuse, bool) or (isinstance(fuse, str) and fuse == "always")):
        raise ValueError(f'fuse must be True, False or "always", got {fuse!r}')
    drop_placement(module)
    source = mlir.module_to_bytecode(module) if fuse else b""
    unfused = _runnable(module, platform)
    fused = _fused_programs(source, platform, fuse == "always") if fuse else {}
    return fused_format.write(fused, unfused, platform) if fused else unfused


def _fused_programs(source: bytes, platform: str, always: bool) -> dict[str, bytes]:
    from jaxkernels._src.fusion import pipeline  # It takes a while, and few modules need it.

    backends = pipeline.SAVED_BACKENDS[platform]()
    if isinstance(backends, str):
        raise ValueError(f"cannot fuse the module: {backends}")
    programs = {}
    for name, backend in backends.items():
        pipeline.fuse_with(module := ir.Module.parse(source), backend, always)
        if any(target in fused_format.CODE_TARGETS for target, _ in modules.custom_calls(module)):
            runnable.fill_allocations(module)
            programs[name] = runnable.serialize(module)
    return programs


def _runnable(module: Any, platform: str) -> bytes:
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
    if any("python" in target and "callback" in target for target in missing):
        return runnable.CALLBACK_ADVICE
    if any(target.name in missing for target in registry.targets()):
        return "Choose the other platform."
    advice = "jaxkernels.explain says which calls our kernels serve."
    if any(map(rewriting.forms_of, missing)):
        advice += " JAX's own functions use them inside jaxkernels.enabled(), or after upgrade."
    return advice
