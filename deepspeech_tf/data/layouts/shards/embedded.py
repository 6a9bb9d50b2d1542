"""Rows whose audio is stored beside their fields, and not named by one of them."""

import dataclasses
import functools
import logging
import re
from collections.abc import Mapping, Sequence

from deepspeech_tf.config.corpus import ReadingConfig
from deepspeech_tf.data.layouts.column_mapping import RowBuilder, text_columns
from deepspeech_tf.data.layouts.row_parsing import Row

log = logging.getLogger(__name__)

_SPEAKER = re.compile("speaker|spk|client_id")
_START = re.compile("(start|begin|offset)(_.*)?")


class EmbeddedRows:
    """Takes the text and the speaker from fields that are keyed by `column_name`."""

    def __init__(self, shard: str, names: Sequence[str], config: ReadingConfig) -> None:
        config = dataclasses.replace(config, audio_column="shard")
        texts = text_columns(["shard", *names], config)
        self.names = [name for name in names if name in texts or _SPEAKER.match(name)]
        self._shard = shard
        self._builder = RowBuilder(shard, 1, ["shard", *(self.names if texts else names)], config)
        for name in filter(_START.fullmatch, names):
            _warn_of_times(name)

    def build(self, line: int, member: str, fields: Mapping[str, str]) -> Row:
        known = {name: fields[name] for name in self.names if name in fields}
        row = self._builder.build(line, known | {"shard": self._shard})
        return dataclasses.replace(row, audio=f"{self._shard}#{member}")


@functools.cache
def _warn_of_times(name: str) -> None:
    log.warning(
        "The shards' field %s is not applied: each clip is taken to be cut already, and is read "
        "whole. To cut them, list them as SHARD#MEMBER in a manifest with start and end.",
        name,
    )
