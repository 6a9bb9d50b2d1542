"""What every format of annotation is read into."""

import functools
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from deepspeech_tf.data.layouts.row_parsing import RowFault
from deepspeech_tf.errors import UserError

MAX_BYTES = 64 << 20


class Segment(NamedTuple):
    """Words between two times in seconds. `recording` is empty if it is the document's one."""

    line: int
    start: float
    end: float
    text: str
    speaker: str = ""
    recording: str = ""
    channel: str = ""


class BadSegment(NamedTuple):
    line: int
    fault: RowFault

    @classmethod
    def caught(cls, line: int, fault: RowFault) -> "BadSegment":
        """Lines with one fault share it. A raised one holds its traceback, which is large."""
        return cls(line, _shared_fault(fault.reason, fault.cure, fault.kind))


_shared_fault = functools.lru_cache(maxsize=256)(RowFault)


@dataclass(frozen=True)
class Tier:
    """`segments` leaves out the gaps. A tier of points has none, for they have no length."""

    name: str
    segments: Sequence[Segment | BadSegment]
    participant: str = ""
    has_points: bool = False


class Link(NamedTuple):
    """The paths at which a recording may be, and the time in it at which the annotation starts."""

    paths: Sequence[str]
    origin: float = 0.0


@dataclass(frozen=True)
class Document:
    """It runs from `start` to `seconds`, which is 0 if the format has no length.

    `has_other_work` says whether it holds more than names, times and texts: a boundary in a gap, an
    empty annotation, a participant, a vocabulary.
    """

    tiers: Sequence[Tier]
    links: Sequence[Link] = field(default_factory=list)
    properties: Mapping[str, str] = field(default_factory=dict)
    seconds: float = 0.0
    has_other_work: bool = False
    start: float = 0.0


def require_within_limit(file: str) -> None:
    if os.path.isfile(file) and os.path.getsize(file) > MAX_BYTES:
        raise UserError(
            f"{file} is over the limit of {MAX_BYTES >> 20} MB for an annotation file: split it."
        )
