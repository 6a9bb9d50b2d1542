"""Text that may be compressed with gzip, unpacked as it is read and within a limit."""

import gzip
import zlib
from collections.abc import Iterator

from deepspeech_tf.text.lines import TextFileError, as_text, open_regular_file, read_pieces

# Manifests shrink 10 to 50 times, and a file that is made to exhaust its reader 1,000 times.
MAX_GROWTH = 200
_CHARACTERS_ALWAYS_READ = 1 << 24


def is_compressed(file: str) -> bool:
    return file.lower().endswith(".gz")


def read_unpacked(file: str, encoding: str | None, size: int) -> Iterator[str]:
    """As `read_pieces`."""
    if not is_compressed(file):
        yield from read_pieces(file, encoding, size)
        return
    try:
        with open_regular_file(file) as packed, gzip.open(packed) as unpacked:
            text, length = as_text(unpacked), 0  # type: ignore[arg-type]
            while piece := text.read(size):
                length += len(piece)
                if length > max(_CHARACTERS_ALWAYS_READ, MAX_GROWTH * packed.tell()):
                    reason = f"unpacks to over {MAX_GROWTH} times its size"
                    raise TextFileError(file, reason, "if you trust it, unpack it yourself")
                yield piece
    except (OSError, EOFError, zlib.error, UnicodeError) as error:
        reason = f"cannot be read as compressed Unicode text ({error})"
        raise TextFileError(file, reason, "copy it again, or unpack it") from None
