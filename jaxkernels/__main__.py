"""Without a command, prints what is installed and what it can run on."""

import argparse
import platform
import sys
from pathlib import Path

import jax
import jaxlib
import numpy as np

import jaxkernels
from jaxkernels._src.core import registry
from jaxkernels._src.core.drafts import write_file
from jaxkernels._src.export.bundle import write_bundle


def _cuda_devices() -> str:
    try:
        return ", ".join(device.device_kind for device in jax.devices("cuda"))
    except RuntimeError:
        return "none"


def _report() -> str:
    lines = [
        f"jaxkernels {jaxkernels.__version__}",
        f"jax {jax.__version__}, jaxlib {jaxlib.__version__}, numpy {np.__version__}, "
        f"Python {platform.python_version()}",
        f"Host ISA: {registry.LIBRARIES['cpu'].state}",
        f"CUDA kernels: {registry.LIBRARIES['cuda'].state}",
        f"CUDA devices that JAX sees: {_cuda_devices()}",
        "",
        "Targets:",
    ]
    targets = jaxkernels.targets()
    signatures = {target.name: target.signature for target in targets}
    width = max(map(len, signatures))
    for name, signature in signatures.items():
        platforms = ", ".join(target.platform for target in targets if target.name == name)
        lines.append(f"  {name:{width}}  {platforms:10}  {signature}")
    return "\n".join(lines)


def _upgrade(source: Path, destination: Path, platform: str | None, fuse: bool) -> None:
    try:
        module = jaxkernels.export.upgrade(source.read_bytes(), platform=platform, fuse=fuse)
    except ValueError as error:
        raise ValueError(f"{source}: {error}") from error
    write_file(destination, module)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m jaxkernels", description=__doc__)
    commands = parser.add_subparsers(dest="command")
    bundle = commands.add_parser("bundle", help="write a folder that runs modules without Python")
    bundle.add_argument("folder", metavar="DIR", type=Path, help="a new or empty folder")
    bundle.add_argument(
        "--platform",
        choices=["cpu", "cuda"],
        action="append",
        default=[],
        help="may be repeated; by default, all that are installed",
    )
    upgrade = commands.add_parser("upgrade", help="rewrite a module to call our targets")
    upgrade.add_argument("source", metavar="IN", type=Path)
    upgrade.add_argument("destination", metavar="OUT", type=Path)
    upgrade.add_argument("--platform", choices=["cpu", "cuda"], help="where OUT will run")
    upgrade.add_argument("--fuse", action="store_true", help="also carry fused machine code")
    commands.add_parser("cmake-dir", help="print the folder of the CMake package")
    return parser


def main() -> None:
    options = _parser().parse_args()
    try:
        match options.command:
            case "bundle":
                write_bundle(options.folder, options.platform)
            case "upgrade":
                _upgrade(options.source, options.destination, options.platform, options.fuse)
            case "cmake-dir":
                print(registry.LIBRARY_FOLDER / "cmake")
            case _:
                print(_report())
    except (OSError, ValueError) as error:
        sys.exit(f"jaxkernels: {error}")


if __name__ == "__main__":
    main()
