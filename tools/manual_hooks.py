"""MkDocs hooks: lists each module's public names for mkdocstrings, and brings in the examples."""

import importlib
import re
from pathlib import Path
from typing import Any

from mkdocs.structure.files import File, Files

ROOT = Path(__file__).resolve().parents[1]


def _reference(line: re.Match[str]) -> str:
    """The twins' `__all__` depends on the installed JAX, so it cannot be read from the source."""
    module = importlib.import_module(line[1])
    ours, jaxs = [], []
    for name in module.__all__:
        home = getattr(getattr(module, name), "__module__", "")
        if not home.startswith("jaxkernels"):
            jaxs.append(f"`{name}`")
        elif not getattr(module, name).__doc__:
            raise ValueError(f"{module.__name__}.{name} has no docstring")
        else:
            ours.append(f"::: {module.__name__}.{name}")
    return "\n\n".join(ours + [f"These are JAX's own: {', '.join(jaxs)}."] * bool(jaxs))


def on_files(files: Files, config: Any) -> Files:
    for path in ROOT.glob("examples/**/*.*"):
        if path.suffix in (".py", ".cc", ".cu", ".h", ".txt"):
            address = path.relative_to(ROOT).as_posix()
            files.append(File.generated(config, address, abs_src_path=str(path)))
    return files


def on_page_markdown(markdown: str, **_: Any) -> str:
    markdown = markdown.replace("](../examples/", "](examples/")
    return re.sub(r"^::: (\S+)\.\*$", _reference, markdown, flags=re.MULTILINE)
