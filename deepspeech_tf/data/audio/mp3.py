"""A seek index for MP3, since libsndfile seeks by reading every frame before its target."""

import functools
import math
import struct
from typing import IO, NamedTuple

import numpy as np

FRAMES_PER_INDEX_ENTRY = 8

_RATES = (44100, 48000, 32000)
_MPEG_1_KILOBITS = (0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 0)
_MPEG_2_KILOBITS = (0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160, 0)
_ID3_V1_BYTES = 128
_TAG_BYTES = 512
_READ_BYTES = 1 << 20


class Frame(NamedTuple):
    """What the four bytes of a Layer III frame's header say. `size` is 0 if they do not tell."""

    rate: int
    samples: int
    size: int
    xing_at: int


@functools.lru_cache(maxsize=1024)
def _frame(header: bytes) -> Frame | None:
    sync, form, rates, mode = header.ljust(4, b"\0")
    version, rate_index, is_mono = form >> 3 & 3, rates >> 2 & 3, mode >> 6 == 3
    if sync != 0xFF or form & 0xE6 != 0xE2 or version == 1 or rate_index == 3:
        return None
    rate = _RATES[rate_index] >> {3: 0, 2: 1, 0: 2}[version]
    if version == 3:
        samples, kilobits, side_info = 1152, _MPEG_1_KILOBITS, 17 if is_mono else 32
    else:
        samples, kilobits, side_info = 576, _MPEG_2_KILOBITS, 9 if is_mono else 17
    size = samples * 125 * kilobits[rates >> 4] // rate
    return Frame(rate, samples, size and size + (rates >> 1 & 1), 4 + side_info)


def _tag_size(head: bytes) -> int:
    if head.startswith(b"ID3"):
        return 10 + sum(byte << 7 * place for place, byte in enumerate(reversed(head[6:10])))
    return _ID3_V1_BYTES if head.startswith(b"TAG") else 0


class Layout(NamedTuple):
    """How to show a file to libsndfile: `header`, and then the file's bytes from `start`.

    The header is a Xing frame, which holds no sound. It is the file's own if that `states_length`.
    """

    header: bytes
    start: int
    states_length: bool
    frame: Frame


def find_layout(file: IO[bytes], size: int) -> Layout | None:
    """None unless the file is Layer III. A missing or too short length gets a new Xing frame."""
    file.seek(0)
    start = file.seek(_tag_size(file.read(10)))
    first = file.read(2048).ljust(64, b"\0")
    if not (frame := _frame(first[:4])):
        return None
    tag, flags, frames, stated = struct.unpack_from(">4sIII", first, frame.xing_at)
    if tag in (b"Xing", b"Info") and flags & 3 == 3 and size - start - stated < _TAG_BYTES:
        # The size in bytes is left out, or the decoder would complain that a view has another.
        header = first[: frame.xing_at + 4] + struct.pack(">II", flags & ~2, frames)
        header = (header + first[frame.xing_at + 16 : frame.size]).ljust(frame.size, b"\0")
        return Layout(header, start + frame.size, True, frame)
    # Lacking a length, libsndfile guesses one from the first frame's bit rate. A frame of 64
    # kbit/s that states more frames than the file can hold (each has over 20 bytes) prevents that.
    bit_rate_index = 5 if frame.samples == 1152 else 8
    header = bytes([0xFF, first[1] | 1, bit_rate_index << 4 | first[2] & 0x0C, first[3]])
    header = header.ljust(frame.xing_at, b"\0")
    header += struct.pack(">4sII", b"Xing", 1, min(size // 20 + 1, 1 << 30))
    return Layout(header.ljust(frame.samples * 8000 // frame.rate, b"\0"), start, False, frame)


def seek_index(file: IO[bytes], layout: Layout, most: float = math.inf) -> np.ndarray:
    """The byte at which every eighth frame starts, for up to `most` of them.

    It stops at bytes that are no frame or tag, since the decoder may resynchronise differently.
    """
    starts, count = [layout.start], 0
    base, chunk, at = layout.start, b"", 0
    while len(starts) < most:
        if at + 10 > len(chunk):
            base, at = file.seek(base + at), 0
            chunk = file.read(_READ_BYTES)
        frame = _frame(chunk[at : at + 4])
        if frame and frame.size and frame.rate == layout.frame.rate:
            if count and count % FRAMES_PER_INDEX_ENTRY == 0:
                starts.append(base + at)
            at, count = at + frame.size, count + 1
        elif skipped := _tag_size(chunk[at : at + 10]):
            at += skipped
        else:
            break
    return np.array(starts, np.int64)


def muted_frames(file: IO[bytes], start: int) -> bytes:
    """Silent copies of the frames from `start` on whose sound begins in earlier frames.

    The decoder would print an error for them. Their data stays, for the later frames that use it.
    """
    muted, reservoir = b"", 0
    file.seek(start)
    while (frame := _frame(header := file.read(4))) and frame.size > frame.xing_at + 2:
        header += file.read(0 if header[1] & 1 else 2)  # A checksum, which nobody verifies.
        side_info, body = frame.xing_at - 4, file.read(frame.size - len(header))
        # Side information opens with how many bytes back the sound begins, in 9 or 8 bits.
        shift = 7 if frame.samples == 1152 else 8
        if int.from_bytes(body[:2]) >> shift <= reservoir or len(body) <= side_info:
            break
        muted += (
            header + (reservoir << shift).to_bytes(2).ljust(side_info, b"\0") + body[side_info:]
        )
        reservoir += len(body) - side_info
    return muted
