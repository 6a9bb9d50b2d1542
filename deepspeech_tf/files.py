"""Writing files so that a reader sees the old content or the new, never a part."""

import contextlib
import csv
import errno
import fcntl
import json
import os
import re
import secrets
import shutil
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO, Any

from deepspeech_tf.errors import UserError

PARTIAL_SUFFIX = ".partial"

_PARTIAL_NAME = re.compile(rf"\..*\.[0-9a-f]{{8}}\{PARTIAL_SUFFIX}", re.DOTALL)
_FOLDER_LOCK = "lock"
_CROWDED_ENTRIES = 1000
_swept_crowded_folders: set[Path] = set()
# TensorFlow's errors have no number.
_EITHER_CURE = "Free some disk space, or choose a place that you can write to"
_WRITE_CURES = {
    **dict.fromkeys((errno.ENOSPC, errno.EDQUOT, errno.EFBIG), "Free some disk space"),
    errno.ENAMETOOLONG: "Use a shorter name",
}


class FileKept(Exception):
    """Nothing was written, because a file that may not be replaced has the name."""


@contextlib.contextmanager
def atomic_file(
    path: str | Path, *, binary: bool = False, may_replace: Callable[[], bool] = lambda: True
) -> Iterator[IO[Any]]:
    """Open a file that takes the name `path` only once it is whole and on disk.

    Text is UTF-8 with newlines as written. Missing folders are made. `may_replace` is asked at the
    last moment, and if it says no and the name is taken, FileKept is raised.
    """
    path = Path(path)
    options: dict[str, Any] = {"mode": "wb"}
    if not binary:
        options = {"mode": "w", "encoding": "utf-8", "newline": "", "errors": "backslashreplace"}
    with explain_write_errors(path):
        if path.exists() and not path.is_file():
            # A device or a pipe, such as /dev/stdout, must not be replaced.
            with open(path, **options) as file:
                yield file
            return
        path = path.resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        with _claimed_partial(path, is_folder=False) as (partial, descriptor):
            with open(partial, opener=lambda *_: os.dup(descriptor), **options) as file:
                yield file
            os.fsync(descriptor)
            publish(partial, path, replace=may_replace())


@contextlib.contextmanager
def partial_folder(path: Path) -> Iterator[Path]:
    """A hidden place beside `path` to build a folder in. What is not published is removed."""
    with _claimed_partial(path, is_folder=True) as (partial, _):
        yield partial / "content"


@contextlib.contextmanager
def _claimed_partial(path: Path, *, is_folder: bool) -> Iterator[tuple[Path, int]]:
    """A new hidden name beside `path`, and the open file whose lock says that it is in use.

    The kernel lets go of the lock however the process dies. A folder holds a file to lock,
    because NFS does not share the lock of a folder between hosts.
    """
    _remove_abandoned_partials(path.parent)
    # File systems limit a name's bytes, and a character may take four.
    name = path.name.encode(errors="ignore")[:100].decode(errors="ignore")
    while True:
        partial = path.with_name(f".{name}.{secrets.token_hex(4)}{PARTIAL_SUFFIX}")
        lock = partial / _FOLDER_LOCK if is_folder else partial
        with contextlib.ExitStack() as stack:
            stack.callback(_remove, partial)
            if is_folder:
                partial.mkdir()
            try:
                descriptor = os.open(lock, os.O_WRONLY | os.O_CREAT, 0o666)
            except FileNotFoundError:
                if not is_folder:
                    raise
                continue
            stack.callback(os.close, descriptor)
            with contextlib.suppress(OSError):  # Where nothing can be locked, nothing is swept.
                fcntl.flock(descriptor, fcntl.LOCK_EX)
            if lock.exists():  # Or else another writer swept it up just before it was locked.
                yield partial, descriptor
                return


def _remove_abandoned_partials(folder: Path) -> None:
    """Clear what killed commands left in `folder`, and nothing that is still being written."""
    if folder in _swept_crowded_folders:
        return
    try:
        names = os.listdir(folder)
    except OSError:  # A drop box can be written to, though not listed.
        return
    if len(names) > _CROWDED_ENTRIES:  # Listing it for each new file would take quadratic time.
        _swept_crowded_folders.add(folder)
    for name in filter(_PARTIAL_NAME.fullmatch, names):
        partial, flags = folder / name, os.O_WRONLY | os.O_NOFOLLOW | os.O_NONBLOCK
        with contextlib.suppress(OSError):  # It is in use, gone or another user's.
            if partial.is_dir() and not partial.is_symlink():
                descriptor = os.open(partial / _FOLDER_LOCK, flags | os.O_CREAT, 0o666)
            else:
                descriptor = os.open(partial, flags)
            with open(descriptor, "wb"):
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                _remove(partial)


def _remove(partial: Path) -> None:
    if partial.is_dir():
        shutil.rmtree(partial, ignore_errors=True)
    else:
        partial.unlink(missing_ok=True)


def publish(partial: Path, path: Path, *, replace: bool = True) -> None:
    """Rename a finished file or folder into place, so that the rename survives a power cut."""
    if replace:
        os.replace(partial, path)
    else:
        _publish_new(partial, path)
    with contextlib.suppress(OSError):  # Some network file systems cannot sync a folder.
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def _publish_new(partial: Path, path: Path) -> None:
    try:
        try:
            os.link(partial, path)
        except OSError:  # FAT has no hard links, so there an empty file claims the name.
            path.touch(exist_ok=False)
            os.replace(partial, path)
    except FileExistsError:
        raise FileKept(path) from None


@contextlib.contextmanager
def explain_write_errors(path: str | Path) -> Iterator[None]:
    """Turn a full disk or a read-only folder into a message that names `path`."""
    try:
        yield
    except OSError as error:
        unknown = "Choose a place that you can write to" if error.errno else _EITHER_CURE
        cure = _WRITE_CURES.get(error.errno or 0, unknown)
        raise UserError(
            f"Cannot write {path}: {error.strerror or error}. {cure}. Files written earlier are "
            "whole."
        ) from error


def cache_folder(name: str) -> Path:
    return Path(
        os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "deepspeech-tf", name
    )


def write_text(path: str | Path, text: str) -> None:
    with atomic_file(path) as file:
        file.write(text)


def write_json(path: str | Path, value: Any) -> None:
    write_text(path, json.dumps(value, ensure_ascii=False, indent=2, allow_nan=False) + "\n")


def write_json_lines(path: str | Path, values: Iterable[Any]) -> None:
    with atomic_file(path) as file:
        file.writelines(json.dumps(value, ensure_ascii=False) + "\n" for value in values)


# A spreadsheet that splits at semicolons or tabs starts cells inside ours, quoted or not.
_BEFORE_FORMULA = re.compile(r'^(?=[\t\r]|\s*[=+@-])|(?<=[;\t\r\n])(?=[ "]*[=+@-])')


def write_csv(path: str | Path, header: Iterable[str], rows: Iterable[Iterable[Any]]) -> None:
    """Write a table. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    with atomic_file(path) as file:
        writer = csv.writer(file, quoting=csv.QUOTE_ALL)
        writer.writerow(header)
        for row in rows:
            writer.writerow(_BEFORE_FORMULA.sub("'", c) if isinstance(c, str) else c for c in row)


def without_formula_guards(cell: str) -> str:
    """A cell of `write_csv` as it was given."""
    return re.sub(r"""(?:^|(?<=[;\t\r\n]))'(?=[\s"]*[=+@-])""", "", cell)
