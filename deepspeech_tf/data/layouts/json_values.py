"""JSON within limits. Numbers keep their spelling, so that a transcript such as 1.10 does."""

import json
import re
from collections.abc import Iterator
from typing import Any

from deepspeech_tf.data.layouts.compressed import read_unpacked
from deepspeech_tf.errors import UserError
from deepspeech_tf.text.lines import MAX_LINE_LENGTH

MAX_NESTING = 100

# Only NaN and Infinity become floats.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, strict=False)
_SPACE = re.compile(r"\s*")


def decode_value(text: str, start: int = 0) -> tuple[Any, int]:
    """The value at `start` and where it ends. Raises ValueError, saying what is wrong."""
    too_deep = f"nested more than {MAX_NESTING} deep"
    try:
        value, end = _DECODER.raw_decode(text, start)
    except RecursionError:
        raise ValueError(too_deep) from None
    except json.JSONDecodeError as error:
        raise ValueError(error.msg.removesuffix(" at").removesuffix(" starting").lower()) from None
    brackets = text.count("[", start, end) + text.count("{", start, end)
    if brackets > MAX_NESTING and _nesting(value) > MAX_NESTING:
        raise ValueError(too_deep)
    return value, end


def _nesting(value: Any) -> int:
    depth, level = 0, [value]
    while level := [item for item in level if isinstance(item, list | dict)]:
        depth += 1
        level = [x for item in level for x in (item.values() if isinstance(item, dict) else item)]
    return depth


class JsonStream:
    """Walks the outer lists and objects of a document, so that only one entry is in memory."""

    def __init__(self, file: str, encoding: str | None) -> None:
        self._file, self._pieces = file, read_unpacked(file, encoding, MAX_LINE_LENGTH)
        self._text, self._at, self._line = "", 0, 1

    def entries(self, *, in_lists: bool) -> Iterator[tuple[int, Any]]:
        """The line and value of each item of the file's lists, or else of each of its values."""
        while self._peek():
            for line in self._items("[]") if in_lists else [self._line]:
                yield line, self._value()

    def values_of(self, wanted: str, list_key: str) -> Iterator[tuple[int, Any]]:
        """Each line and value of a key in the file's one object. `list_key` has one per item."""
        for _ in self._items("{}"):
            key = self._value()
            self._expect(":")
            for line in self._items("[]") if key == list_key else [self._line]:
                value = self._value()
                if key == wanted:
                    yield line, value
        self._expect_end()

    def members(self) -> Iterator[tuple[int, Any]]:
        """The line and value of each key in the file's one object."""
        for line in self._items("{}"):
            self._value()
            self._expect(":")
            yield line, self._value()
        self._expect_end()

    def _expect_end(self) -> None:
        if self._peek():
            raise self._error("more follows the manifest's object")

    def _peek(self) -> str:
        """The next character that is not white space; none at the end."""
        while True:
            if len(self._text) - self._at <= MAX_LINE_LENGTH and (more := next(self._pieces, "")):
                self._text, self._at = self._text[self._at :] + more, 0
                continue
            space = _SPACE.match(self._text, self._at)
            if not space or space.end() == self._at:
                return self._text[self._at : self._at + 1]
            self._move_to(space.end())

    def _value(self) -> Any:
        self._peek()
        try:
            value, end = decode_value(self._text, self._at)
        except ValueError as error:
            raise self._error(str(error)) from None
        if end - self._at > MAX_LINE_LENGTH:
            raise self._error("the entry is too long")
        self._move_to(end)
        return value

    def _items(self, brackets: str) -> Iterator[int]:
        """Stops before each item between brackets, which the caller reads, and gives its line."""
        self._expect(brackets[0])
        while self._peek() != brackets[1]:
            yield self._line
            if self._peek() != brackets[1]:
                self._expect(",")
        self._expect(brackets[1])

    def _error(self, what: str) -> UserError:
        return UserError(
            f"{self._file}:{self._line} cannot be read as JSON ({what}): correct the entry that "
            f"starts there, and keep it under {MAX_LINE_LENGTH:,} characters."
        )

    def _expect(self, character: str) -> None:
        if self._peek() != character:
            raise self._error(f"expecting {character!r}")
        self._move_to(self._at + 1)

    def _move_to(self, position: int) -> None:
        self._line += self._text.count("\n", self._at, position)
        self._at = position
