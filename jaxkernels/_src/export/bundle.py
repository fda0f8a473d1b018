"""A folder that runs modules on a machine with no Python.

It is laid out like site-packages, because the CUDA plugin and our CUDA library find NVIDIA's
libraries by relative paths. csrc/runner/locations.cc searches it.
"""

import os
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from jaxkernels._src.core import registry
from jaxkernels._src.core.drafts import draft_of

_CUDA_LIBRARY = "libjaxkernels_cuda.so"
_PLUGINS = {
    "cpu": ["xla_plugins/xla_cpu_pjrt/xla_cpu_pjrt.so"],
    "cuda": [f"jax_plugins/xla_cuda{major}/xla_cuda_plugin.so" for major in (13, 12)],
}
# What XLA needs to compile for a GPU, relative to a toolkit.
_COMPILER_FILES = ("bin/ptxas", "bin/nvlink", "nvvm/libdevice/libdevice.10.bc")

# From a path in the bundle to the file that goes there.
Contents = dict[Path, Path]


def _files(root: Path, pattern: str) -> Contents:
    return {path.relative_to(root): path for path in root.glob(pattern) if path.is_file()}


def _under(folder: str, contents: Contents) -> Contents:
    return {folder / name: source for name, source in contents.items()}


def _package_folders() -> list[Path]:
    listed = os.environ.get("JAXKERNELS_PLUGIN_PATH", "").split(os.pathsep)
    return [Path(folder) for folder in (*listed, *sys.path) if folder]


def find_plugin(platform: str) -> tuple[Path, str]:
    """The folder of packages that has the plugin, and its path within."""
    for folder in _package_folders():
        for name in _PLUGINS[platform]:
            if (folder / name).exists():
                return folder, name
    extra = "run" if platform == "cpu" else "cuda"
    raise FileNotFoundError(f"no PJRT plugin for {platform} was found. Install jaxkernels[{extra}]")


def _toolkit_compiler() -> Contents:
    """For a JAX that uses the machine's CUDA toolkit in place of NVIDIA's compiler wheels."""
    ptxas = shutil.which("ptxas")
    on_path = Path(ptxas).resolve().parents[1] if ptxas else None
    for root in map(Path, filter(None, [os.environ.get("CUDA_ROOT"), on_path, "/usr/local/cuda"])):
        if all((root / name).exists() for name in _COMPILER_FILES):
            return {Path(name): root / name for name in _COMPILER_FILES}
    return {}


def _nvidia_files(packages: Path, cuda13: bool) -> Contents:
    contents: Contents = {}
    for wheel in ("cu13", "cudnn", "nccl") if cuda13 else ("*",):
        for pattern in ("lib/*.so*", *_COMPILER_FILES):
            contents |= _files(packages, f"nvidia/{wheel}/{pattern}")
    compiler = "nvidia/cu13" if cuda13 else "nvidia/cuda_nvcc"
    contents = _under(compiler, _toolkit_compiler()) | contents
    for prefix in "libcublas.so", "ptxas", "libdevice":
        if not any(name.name.startswith(prefix) for name in contents):
            print(f"No {prefix} was found, so the bundle needs a CUDA toolkit.", file=sys.stderr)
    return contents


def _platform_files(platform: str) -> Contents:
    packages, plugin = find_plugin(platform)
    contents = {Path(plugin): packages / plugin}
    if platform == "cuda":
        library = _files(registry.LIBRARY_FOLDER, _CUDA_LIBRARY)
        if not library:
            raise FileNotFoundError("the CUDA kernels were not built: set JAXKERNELS_CUDA=ON")
        contents |= _under("jaxkernels/_lib", library)
        contents |= _nvidia_files(packages, cuda13="cuda13" in plugin)
    return contents


def _contents(platforms: Sequence[str]) -> Contents:
    contents = _files(registry.LIBRARY_FOLDER, "jaxkernels-run")
    if not contents:
        raise FileNotFoundError(
            "this installation has no native runner. It is built only on Linux, with the build "
            "requirement xla-cpu-pjrt"
        )
    ours = {
        name: source
        for name, source in _files(registry.LIBRARY_FOLDER, "**/*").items()
        if not name.name.startswith(("_loader", "libjaxkernels_emulated", "jaxkernels-run"))
        and name.name != _CUDA_LIBRARY
    }
    missing = []
    for platform in platforms or _PLUGINS:
        try:
            contents |= _platform_files(platform)
        except FileNotFoundError as error:
            missing.append(error)
    if missing and (platforms or len(missing) == len(_PLUGINS)):
        raise missing[0]
    return contents | _under("jaxkernels/_lib", ours)


def write_bundle(folder: Path, platforms: Sequence[str]) -> None:
    """Serves `platforms`, or if none is named, all that are installed. Raises OSError."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise FileExistsError(f"{folder} exists and is not an empty folder")
    contents = _contents(platforms)
    with draft_of(folder) as draft:
        for name, source in contents.items():
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, draft / name)
