"""Finding and expanding `--flagfile`."""

import io
import re
from collections.abc import Iterator
from pathlib import Path

from deepspeech_tf.errors import UserError
from deepspeech_tf.text.lines import as_text

_PACKAGE = Path(__file__).resolve().parents[1]
_MAX_BYTES = 1 << 20


def bundled_flagfiles() -> dict[str, Path]:
    # A checkout keeps them beside the package, a wheel inside it.
    folder = _PACKAGE / "flags" if (_PACKAGE / "flags").is_dir() else _PACKAGE.parent / "flags"
    return {path.name: path for path in sorted(folder.iterdir()) if path.is_file()}


def read_flagfile(name: str, parents: tuple[Path, ...] = ()) -> Iterator[tuple[str, str]]:
    """Each flag of a file or a bundled name with its "file:line", and nested flagfiles expanded."""
    path = _locate(name, parents[-1].parent if parents else Path())
    if path.resolve() in parents:
        raise UserError(f"--flagfile={name} includes itself: remove that line.")
    try:
        with path.open("rb") as file:
            raw = file.read(_MAX_BYTES + 1)
        lines = as_text(io.BytesIO(raw)).read()
    except (OSError, UnicodeError) as error:
        raise UserError(f"--flagfile={name} cannot be read as UTF-8 text: {error}") from error
    if len(raw) > _MAX_BYTES:
        raise UserError(f"--flagfile={name} is over 1 MB: is it the right file?")
    for number, line in enumerate(map(str.strip, lines.splitlines()), 1):
        if not line or line.startswith(("#", "//")):
            continue
        if not line.startswith("-"):
            raise UserError(f"{path}:{number}: write one flag a line, as --name=value.")
        line = re.sub(r"^(-+\w+)\s+(=\s*)?", r"\1=", line)
        if line.lstrip("-").startswith("flagfile="):
            yield from read_flagfile(line.partition("=")[2], (*parents, path.resolve()))
        else:
            yield line, f"{path}:{number}"


def _locate(name: str, beside: Path) -> Path:
    bundled = bundled_flagfiles()
    for path in (beside / Path(name).expanduser(), Path(name), bundled.get(name)):
        if path is not None and path.exists() and not path.is_dir():
            return path
    raise UserError(f"--flagfile={name} is no file: give a path, or one of {', '.join(bundled)}.")
