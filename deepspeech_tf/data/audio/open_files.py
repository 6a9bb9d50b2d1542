"""Reading audio from a file object that its caller opened."""

import contextlib
import io
import shutil
import tempfile
from collections.abc import Iterator
from typing import IO, Any

from deepspeech_tf.data.audio.recording import AudioError
from deepspeech_tf.data.audio.views import FileView

_IN_MEMORY_BYTES = 1 << 24


@contextlib.contextmanager
def seekable_rest(file: IO[bytes], name: str) -> Iterator[Any]:
    """The bytes from the position of `file` on. It stays open, and keeps its position if it can."""
    try:
        is_binary = isinstance(file.read(0), bytes)
    except ValueError:
        raise AudioError(name, "is not open for reading", 'open it with mode "rb"') from None
    if not is_binary:
        raise AudioError(name, "is open as text", 'open it with mode "rb"')
    if not (hasattr(file, "seekable") and file.seekable()):
        with tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES) as copy:
            shutil.copyfileobj(file, copy)
            yield FileView(copy, 0, copy.tell())
        return
    start = file.tell()
    try:
        file.seek(0, io.SEEK_END)
        if 0 < file.tell() <= start:
            raise AudioError(name, "is at its end", "call seek(0) on it first", "empty_audio")
        yield FileView(file, start, file.tell())
    finally:
        with contextlib.suppress(ValueError):  # Its owner has closed it meanwhile.
            file.seek(start)
