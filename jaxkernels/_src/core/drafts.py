"""Writing a file or a folder whole, or not at all."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def draft_of(path: Path) -> Iterator[Path]:
    """Gives a path to create, which becomes `path` unless an exception is raised."""
    path = path.resolve()
    # On the same file system, so that the last step is a rename.
    nearest = next(folder for folder in (path, *path.parents) if folder.is_dir())
    with tempfile.TemporaryDirectory(prefix=".jaxkernels-", dir=nearest) as scratch:
        draft = Path(scratch, "draft")
        yield draft
        if path.is_dir():  # It may be a mount point or a shell's current folder, so it stays.
            for entry in list(draft.iterdir()):
                entry.replace(path / entry.name)
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            draft.replace(path)


def write_file(path: Path, data: bytes) -> None:
    if path.exists() and not path.is_file():
        raise ValueError(f"{path} exists and is not a regular file")
    with draft_of(path) as draft:
        draft.write_bytes(data)
