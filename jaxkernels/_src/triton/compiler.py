"""Everything that we take from Triton. No other module imports it."""

import contextlib
import functools
import importlib
import os
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from jaxkernels._src.triton import ir


class Cubin(NamedTuple):
    code: bytes
    entry: str
    threads: int
    shared_bytes: int
    scratch_bytes: int  # Of global memory, for each program.


def _triton(submodule: str = "") -> Any:
    try:
        triton = importlib.import_module("triton")
    except ImportError as error:
        raise ImportError(
            f"jaxkernels.triton needs Triton: pip install triton ({error})"
        ) from error
    return importlib.import_module(f"triton.{submodule}") if submodule else triton


def is_jit_function(value: Any) -> bool:
    return isinstance(value, _triton().JITFunction) and not value.is_gluon()


def _target(compute_capability: int) -> Any:
    return _triton("backends.compiler").GPUTarget("cuda", compute_capability, 32)


class _Session:
    """Triton's stages before code generation, which its `compile` does not offer alone."""

    def __init__(self, compute_capability: int) -> None:
        self.target = _target(compute_capability)
        self.backend = _triton("compiler").make_backend(self.target)
        self.options = self.backend.parse_options({})
        self.bindings = _triton("_C.libtriton").ir
        self.context = self.bindings.context()
        self.bindings.load_dialects(self.context)
        self.backend.load_dialects(self.context)

    def optimized(self, module: Any) -> str:
        """Triton leaves this stage out for a module that it reads from a file."""
        return str(self.backend.make_ttir(module, {}, self.options, self.target.arch))


@contextlib.contextmanager
def _file_of(text: str, suffix: str) -> Iterator[str]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"module.{suffix}")
        path.write_text(text, encoding="utf-8")
        yield str(path)


def _parser_complaints(session: _Session, path: str) -> str:
    """Parses again, to catch what the parser writes only to standard error."""
    with tempfile.TemporaryFile() as log:
        standard_error = os.dup(2)
        try:
            os.dup2(log.fileno(), 2)
            with contextlib.suppress(RuntimeError):
                session.bindings.parse_mlir_module(path, session.context)
        finally:
            os.dup2(standard_error, 2)
            os.close(standard_error)
        log.seek(0)
        return log.read().decode(errors="replace").strip().replace(path, "module")


@functools.lru_cache(maxsize=64)
def parse(text: str, compute_capability: int) -> ir.Module:
    session = _Session(compute_capability)
    with _file_of(text, "mlir") as path:
        try:
            module = session.bindings.parse_mlir_module(path, session.context)
        except RuntimeError:
            complaints = _parser_complaints(session, path)
            raise ValueError(f"Triton cannot parse the module: {complaints}") from None
    module.context = session.context
    is_ttgir = module.get_int_attr("ttg.num-warps") is not None
    printed = str(module) if is_ttgir else session.optimized(module)
    # The file's random name would reach the cubin, and defeat every cache.
    return ir.Module(printed.replace(path, "module"), ir.written_names(text))


def trace(
    function: Any,
    types: Mapping[str, str],
    constants: Mapping[str, Any],
    divisible: set[str],
    compute_capability: int,
) -> ir.Module:
    """The TTIR of a `@triton.jit` function. The types are in Triton's own notation."""
    session = _Session(compute_capability)
    promises = {
        (i,): session.backend.parse_attr("D")
        for i, name in enumerate(function.arg_names)
        if name in divisible
    }
    signature = {name: types.get(name, "constexpr") for name in function.arg_names}
    source = _triton("compiler").ASTSource(function, signature, dict(constants), promises)
    module = source.make_ir(
        session.target,
        session.options,
        session.backend.get_codegen_implementation(session.options),
        session.backend.get_module_map(),
        session.context,
    )
    return ir.Module(session.optimized(module), [n for n in function.arg_names if n in types])


def compile_module(
    text: str, is_ttgir: bool, compute_capability: int, options: Mapping[str, Any]
) -> Cubin:
    with _file_of(text, "ttgir" if is_ttgir else "ttir") as path:
        compiled = _triton().compile(path, _target(compute_capability), dict(options))
    metadata = compiled.metadata
    if metadata.num_ctas != 1 or metadata.profile_scratch_size:
        raise NotImplementedError(f"{metadata.name}: clusters and profiling are not supported")
    return Cubin(
        compiled.asm["cubin"],
        metadata.name,
        32 * metadata.num_warps,
        metadata.shared,
        metadata.global_scratch_size or 0,
    )
