"""The rule that no command writes over a file that it reads."""

import contextlib
import contextvars
import itertools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from deepspeech_tf.errors import UserError

_files_read: contextvars.ContextVar[set[str]] = contextvars.ContextVar("files_read")
# What a model's folder holds of the model. Other files there, such as reports, may be replaced.
_IN_EXPORT = ("assets.extra/*", "variables/*", "*.pb", "*.onnx*", "tokens.txt")
_MODEL_FILES = {
    "checkpoint_dir": ("*.npz", "config.json"),
    "export_dir": ("README.md", *_IN_EXPORT, *(f"[0-9]*/{pattern}" for pattern in _IN_EXPORT)),
}


class Output(NamedTuple):
    """A file that a command writes, and the flag that decides where."""

    flag: str
    path: str


def require_safe_outputs(
    outputs: Sequence[Output], inputs: Mapping[str, str | tuple[str, ...] | None]
) -> None:
    """Refuse, before hours of work, an output that is bound to fail or to replace a flag's file."""
    taken: dict[str, str] = {}
    for flag, path in outputs:
        real = os.path.realpath(path)
        if os.path.isdir(real):
            raise UserError(f"{path} is a folder, and --{flag} needs a file there: change it.")
        if (other := taken.setdefault(real, flag)) != flag:
            raise UserError(f"--{flag}={path} would overwrite --{other}: choose another name.")
        folder = next(filter(os.path.exists, Path(real).parents))
        if not os.path.exists(path) and not (folder.is_dir() and os.access(folder, os.W_OK)):
            raise UserError(f"{path} cannot be made in {folder}: choose another --{flag}.")
    for flag, paths in inputs.items():
        files = [paths] if isinstance(paths, str) else [*(paths or ())]
        patterns = itertools.product(files, _MODEL_FILES.get(flag, ()) if outputs else ())
        files += [str(file) for folder, pattern in patterns for file in Path(folder).glob(pattern)]
        refuse_overwriting(outputs, files, f"--{flag}")


def refuse_overwriting(outputs: Iterable[Output], files: Iterable[str], what: str) -> None:
    """Files are compared by identity, so no link or other spelling of a name hides one."""
    existing = {identity(output.path): output for output in outputs}
    existing.pop(None, None)
    for file in files if existing else ():
        if output := existing.get(identity(file)):
            raise UserError(
                f"--{output.flag} would overwrite {what}, {file}: choose another --{output.flag}."
            )


def identity(path: str | Path) -> tuple[int, int] | None:
    """Alike for all the names and links of one file, and None if there is none."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return status.st_dev, status.st_ino


@contextlib.contextmanager
def files_read() -> Iterator[set[str]]:
    """Collects what is opened in the block: a row may draw on files that it does not name."""
    token = _files_read.set(set())
    try:
        yield _files_read.get()
    finally:
        _files_read.reset(token)


def note_read(path: str | Path) -> None:
    _files_read.get(set()).add(str(path))
