"""Part of an open file, seen as a file of its own."""

import io
from typing import IO, Any


class FileView(io.RawIOBase):
    """The bytes of `file` from `start` up to `end`, after those of `header`."""

    def __init__(
        self, file: IO[bytes], start: int, end: int, header: bytes = b"", *, owns_file: bool = False
    ) -> None:
        self._header, self._file, self._owns_file = header, file, owns_file
        self._shift = start - len(header)
        self._position, self._size = 0, end - self._shift

    def close(self) -> None:
        if self._owns_file:
            self._file.close()
        super().close()

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._size)[whence])
        return self._position

    def readinto(self, buffer: Any) -> int:
        wanted = max(0, min(len(buffer), self._size - self._position))
        content = self._header[self._position : self._position + wanted]
        if len(content) < wanted:
            self._file.seek(self._position + len(content) + self._shift)
            content += self._file.read(wanted - len(content))
        buffer[: len(content)] = content
        self._position += len(content)
        return len(content)
