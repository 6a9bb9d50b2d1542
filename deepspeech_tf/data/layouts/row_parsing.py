"""What all layouts share: faults of a single row, and the cells that most of them have."""

import math
import os
import sys
from collections.abc import Iterator

from deepspeech_tf.data.layouts.paths import URL, FileFinder
from deepspeech_tf.data.utterance import Rejection, Utterance
from deepspeech_tf.text.lines import read_lines

Row = Utterance | Rejection
REMARK_STARTS = ("# ", "// ", "```")


class RowFault(Exception):
    """What is wrong with one row. The rows after it are still read."""

    def __init__(self, reason: str, cure: str, kind: str = "malformed_row") -> None:
        self.reason, self.cure, self.kind = reason, cure, kind

    def at(self, file: str, line: int, audio: str = "") -> Rejection:
        # Interned, so that a million rows with one fault share one message.
        reason, cure = sys.intern(self.reason), sys.intern(self.cure)
        return Rejection(file, line, audio[:1000], self.kind, reason, cure)


def is_remark(line: str) -> bool:
    """A comment, or the fence around text that was copied from Markdown."""
    return line.lstrip().startswith(REMARK_STARTS)


def find_audio(finder: FileFinder, name: str) -> str:
    if not name:
        raise RowFault("the row names no audio", "add the path, or remove the row")
    if URL.match(name):
        cure = "download it and give its path"
        raise RowFault("the audio is a URL, and nothing is fetched", cure, "not_a_file")
    return finder.find(name)


def cited_line(audio: str, text_at: tuple[str, int], path_at: tuple[str, int]) -> tuple[str, int]:
    """For a row that spans two files: cite the path's line if its audio is missing."""
    return text_at if os.path.exists(audio) else path_at


def parse_seconds(text: str, what: str) -> float:
    try:
        # Times are never written with thousands separators, so a comma is a decimal one.
        seconds = float(text.replace(",", "."))
    except ValueError:
        seconds = math.nan
    if not 0 <= seconds < math.inf:
        reason = f"the {what} {text[:40]!r} is not a time"
        raise RowFault(reason, "give seconds, as in 12.5, or no value if it has none", "bad_span")
    return seconds


def length_between(start: float, end: float) -> float:
    if end <= start:
        raise RowFault("the segment does not end after it starts", "correct the times", "bad_span")
    return end - start


def read_id_lines(file: str, encoding: str | None) -> Iterator[tuple[int, str, str]]:
    """The number, first word and rest of each line that is not empty."""
    for number, line in read_lines(file, encoding):
        if words := line.split(maxsplit=1):
            yield number, words[0], "".join(words[1:]).strip()
