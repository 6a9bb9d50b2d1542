"""What `save_to_disk` of Hugging Face's datasets writes: Arrow streams, listed in state.json."""

import json
import os
from collections.abc import Iterator

from deepspeech_tf.data.audio.sources.parquet import open_arrow, read_stream
from deepspeech_tf.data.layouts.column_mapping import RowBuilder, column_name
from deepspeech_tf.data.layouts.row_parsing import Row
from deepspeech_tf.data.layouts.shards.embedded import EmbeddedRows
from deepspeech_tf.data.layouts.shards.parquet import built, the_audio_column
from deepspeech_tf.data.settings import ReadingConfig
from deepspeech_tf.errors import UserError
from deepspeech_tf.text.lines import read_lines

FILE_NAMES = ("state.json", "dataset_info.json")


def is_saved_dataset(folder: str) -> bool:
    return all(os.path.isfile(os.path.join(folder, name)) for name in FILE_NAMES)


def listed_shards(folder: str) -> list[str]:
    """The folder may also hold the cache of a later `map`, which repeats the rows."""
    state = os.path.join(folder, FILE_NAMES[0])
    try:
        listed = json.loads("".join(line for _, line in read_lines(state)))["_data_files"]
        return [os.path.join(folder, os.path.basename(each["filename"])) for each in listed]
    except (ValueError, KeyError, TypeError, RecursionError):
        raise UserError(f"{state} does not list the dataset's files: save it again.") from None


def read_arrow(shard: str, config: ReadingConfig) -> Iterator[Row]:
    with open_arrow(shard) as stream:
        kinds = {field.name: str(field.type) for field in stream.schema}
        blobs = [name for name, kind in kinds.items() if _is_audio(kind)]
        plain = {
            column_name(n): n for n, kind in kinds.items() if "<" not in kind and n not in blobs
        }
        if audio := the_audio_column(shard, blobs, config):
            rows = EmbeddedRows(shard, [*plain], config)
            yield from built(
                shard, read_stream(shard, stream, [plain[n] for n in rows.names]), rows, audio
            )
        else:
            builder = RowBuilder(shard, 1, [*plain], config)
            yield from built(shard, read_stream(shard, stream, [*plain.values()]), builder)


def _is_audio(kind: str) -> bool:
    return kind in ("binary", "large_binary") or (kind.startswith("struct<") and "bytes: " in kind)
