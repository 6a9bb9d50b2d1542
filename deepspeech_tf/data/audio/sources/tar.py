"""Members of tar files, read in place. Nothing is extracted, so no name or link leads outside."""

import dataclasses
import functools
import gzip
import io
import os
import posixpath
import tarfile
import zlib
from typing import IO, Any, NamedTuple

from deepspeech_tf.data.audio.recording import AudioError
from deepspeech_tf.data.audio.sources.unpacking import (
    MAX_MEMBER_BYTES,
    require_plausible_size,
    unpacked,
)
from deepspeech_tf.data.audio.views import FileView
from deepspeech_tf.storage.cache import Stamp, stamp_of
from deepspeech_tf.text.lines import open_regular_file

TAR_SUFFIXES = (".tar", ".tar.gz", ".tgz")

_MAX_HEADER_BYTES = 1 << 20
_IN_MEMORY_BYTES = 1 << 24
_READ_BYTES = 1 << 20


@dataclasses.dataclass
class TarIndex:
    """Where each member's bytes start and end, in order, and why the others cannot be read."""

    members: dict[str, tuple[int, int]] = dataclasses.field(default_factory=dict)
    faults: dict[str, str] = dataclasses.field(default_factory=dict)
    damaged_at: int | None = None
    """The first byte that is neither a member nor padding. Members may be lost there."""


class TarMember(NamedTuple):
    shard: str
    name: str

    def open(self) -> IO[bytes]:
        return open_member(plain_tar(self.shard), self.name, f"{self.shard}#{self.name}")

    def stamp(self) -> Stamp:
        return stamp_of(self.shard, f"{self.shard}#{self.name}")


def plain_tar(shard: str) -> str:
    """The shard itself, unless it is compressed."""
    if shard.lower().endswith(".tar"):
        return shard

    def write(file: IO[bytes]) -> None:
        try:
            with open_regular_file(shard) as raw, gzip.open(raw) as packed:
                while chunk := packed.read(_READ_BYTES):
                    require_plausible_size(shard, file.tell() + len(chunk))
                    file.write(chunk)
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise AudioError(shard, f"is damaged or cut short ({error})", "copy it again") from None

    return unpacked(shard, "tar", write)


def open_member(tar: str, name: str, reference: str) -> IO[bytes]:
    index = read_index(tar)
    if name in index.faults:
        raise AudioError(reference, index.faults[name], "pack the shard again")
    if name not in index.members:
        raise FileNotFoundError(reference)
    start, end = index.members[name]
    if end - start > _IN_MEMORY_BYTES or not hasattr(os, "memfd_create"):
        view: Any = FileView(open_regular_file(tar), start, end, owns_file=True)
        return view
    # Unlike a view, a file of the kernel's is decoded without the GIL.
    copy = io.FileIO(os.memfd_create("clip"), "r+")
    try:
        with open_regular_file(tar) as file:
            copy.write(bytes_between(file, start, end))
        copy.seek(0)
    except BaseException:
        copy.close()
        raise
    return copy


def read_index(tar: str) -> TarIndex:
    return _read_index(tar, stamp_of(tar))


@functools.cache
def _read_index(tar: str, stamp: Stamp) -> TarIndex:
    index, size, expected = TarIndex(), stamp[1], 0
    with _HeaderReader(open_regular_file(tar), tarfile.BLOCKSIZE) as file:

        def require_padding(at: int) -> None:
            if index.damaged_at is None and not _is_padding(file, min(at, size)):
                index.damaged_at = min(at, size)

        try:
            with tarfile.open(fileobj=file, mode="r:") as archive:
                archive.ignore_zeros = True  # Joined archives have padding between them.
                while member := archive.next():
                    if member.offset != expected:
                        require_padding(expected)
                    if archive.offset <= member.offset:
                        raise tarfile.ReadError("A size is negative")
                    expected = archive.offset
                    _add(index, member, size)
        except (tarfile.TarError, ValueError, OverflowError, RecursionError):
            if not expected:
                cure = "if it is compressed with gzip, name it .tar.gz; otherwise unpack it"
                raise AudioError(tar, "is not a plain tar file", cure) from None
        require_padding(expected)
    return index


def _add(index: TarIndex, member: tarfile.TarInfo, file_size: int) -> None:
    name, end = _plain_name(member.name), member.offset_data + member.size
    linked = index.members.get(_plain_name(member.linkname)) if member.islnk() else None
    if member.isdir():
        return
    if name in index.members:
        index.faults[name] = "is in the shard twice"
    elif name.partition("/")[0] == "..":
        index.faults[name] = "has a path that leaves the shard"
    elif not linked and (not member.isreg() or member.issparse()):
        index.faults[name] = "is a link or a special file, which is never followed"
    elif member.size > MAX_MEMBER_BYTES:
        index.faults[name] = f"is over the limit of {MAX_MEMBER_BYTES >> 30} GiB"
    elif end > file_size:
        index.faults[name] = "is cut short"
    index.members[name] = linked or (member.offset_data, end)


def _plain_name(name: str) -> str:
    return posixpath.normpath(name).lstrip("/")


def bytes_between(file: IO[bytes], start: int, end: int) -> bytes:
    """It leaves the file's position as it was."""
    position = file.tell()
    file.seek(start)
    content = file.read(end - start)
    file.seek(position)
    return content


def _is_padding(file: IO[bytes], at: int) -> bool:
    return bytes_between(file, at, at + tarfile.BLOCKSIZE) == bytes(tarfile.BLOCKSIZE)


class _HeaderReader(io.BufferedReader):
    """tarfile would read an extended header of any stated size into memory."""

    def read(self, size: int | None = -1) -> bytes:
        if size is None or not 0 <= size <= _MAX_HEADER_BYTES:
            raise tarfile.ReadError("A header is too long")
        return super().read(size)
