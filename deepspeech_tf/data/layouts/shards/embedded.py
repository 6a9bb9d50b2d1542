"""Rows whose audio is stored beside their fields, and not named by one of them."""

import dataclasses
import functools
import logging
import re
import sys
from collections.abc import Mapping, Sequence

from deepspeech_tf.data.layouts.column_mapping import (
    CHANNEL_NAMES,
    SPEAKER_NAMES,
    is_model_labelled,
    the_column,
)
from deepspeech_tf.data.layouts.row_parsing import Row, RowFault
from deepspeech_tf.data.settings import ReadingConfig
from deepspeech_tf.data.utterance import Utterance

log = logging.getLogger(__name__)

_PATH = re.compile("(path|file)$")
_START = re.compile("(.*_)?(start|begin|o[nf]+set)(time|_.*)?")


class EmbeddedRows:
    """Takes the text and the speaker from fields that are keyed by `column_name`."""

    def __init__(self, shard: str, names: Sequence[str], config: ReadingConfig) -> None:
        self._shard, self._needs_text = shard, config.needs_text
        # No field of a shard is followed as a path.
        self._text = the_column("text", [n for n in names if not _PATH.search(n)], shard, config)
        used = (self._text, "split", "labelled_by", *SPEAKER_NAMES)
        self.names = [name for name in names if name in used]
        for name in names:
            if _START.fullmatch(name) or name in CHANNEL_NAMES:
                _warn_unapplied(name)

    def build(self, line: int, member: str, fields: Mapping[str, str]) -> Row:
        audio = f"{self._shard}#{member}"
        split = sys.intern(fields.get("split", "").strip())
        if self._needs_text and self._text not in fields:
            fault = RowFault(f"the row has no {self._text}", "add it", "missing_text")
            return dataclasses.replace(fault.at(self._shard, line, audio), split=split)
        speaker = next((fields[name] for name in SPEAKER_NAMES if name in fields), "").strip()
        text = fields.get(self._text, "")
        return Utterance(
            *(audio, text, self._shard, line),
            speaker=sys.intern(speaker),
            split=split,
            is_model_labelled=is_model_labelled(fields),
        )


@functools.cache
def _warn_unapplied(name: str) -> None:
    log.warning(
        "The shards' field %s is not applied: each clip is taken to be cut already, and is read "
        "whole. To cut them, list them as SHARD#MEMBER in a manifest with start and end, or "
        "with a channel.",
        name,
    )
