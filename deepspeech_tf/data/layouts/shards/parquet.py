"""Parquet as Hugging Face writes it: a column of audio as `bytes` and `path`, beside the text."""

import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any

from deepspeech_tf.data.audio.sources.parquet import column_chunks, open_parquet, read_rows
from deepspeech_tf.data.layouts.column_mapping import RowBuilder, audio_columns, column_name
from deepspeech_tf.data.layouts.row_parsing import Row, RowFault
from deepspeech_tf.data.layouts.shards.embedded import EmbeddedRows
from deepspeech_tf.data.settings import ReadingConfig
from deepspeech_tf.errors import UserError
from deepspeech_tf.text.lines import MAX_LINE_LENGTH


def read_parquet(shard: str, config: ReadingConfig) -> Iterator[Row]:
    """Rows are numbered from 1 as lines, and from 0 in references. No audio is read yet."""
    with open_parquet(shard) as table:
        leaves = [table.schema.column(index) for index in range(len(table.schema))]
        blobs = {
            leaf.path.removesuffix(".bytes"): index
            for index, leaf in enumerate(leaves)
            if _is_blob(leaf) and "." not in leaf.path.removesuffix(".bytes")
        }
        plain = {
            column_name(x.path): x.path for x in leaves if x.path == x.name and not _is_blob(x)
        }
        audio = the_audio_column(shard, list(blobs), config)
        if audio and not _is_all_null(table, blobs[audio]):
            rows = EmbeddedRows(shard, list(plain), config)
            yield from built(
                shard, read_rows(shard, table, [plain[n] for n in rows.names]), rows, audio
            )
            return
        # With no audio inside, it is a table of paths like any other.
        audio = audio or _column_of_paths(shard, [leaf.path for leaf in leaves], config)
        if audio:
            plain[column_name(audio)] = f"{audio}.path"
            config = dataclasses.replace(config, audio_column=audio)
        builder = RowBuilder(shard, 1, list(plain), config)
        yield from built(shard, read_rows(shard, table, list(plain.values())), builder)


def _is_blob(leaf: Any) -> bool:
    return bool(leaf.physical_type == "BYTE_ARRAY" and leaf.logical_type.type == "NONE")


def the_audio_column(shard: str, blobs: list[str], config: ReadingConfig) -> str | None:
    usual = audio_columns(list(map(column_name, blobs)), config)
    found = [name for name in blobs if column_name(name) in usual] or blobs
    if len(found) > 1:
        raise UserError(
            f"{shard} has several columns that could hold the audio ({', '.join(found[:9])}): "
            f"choose one, as in --audio_column={found[0]}."
        )
    return found[0] if found else None


def _column_of_paths(shard: str, leaves: list[str], config: ReadingConfig) -> str | None:
    """An audio column that has a `path` and no bytes. One of decoded samples is refused."""
    nested = {column_name(name): name for name, *rest in (x.split(".") for x in leaves) if rest}
    audio = next((nested[name] for name in audio_columns(list(nested), config)), None)
    if f"{audio}.sampling_rate" in leaves and any(x.startswith(f"{audio}.array.") for x in leaves):
        plain = [column_name(leaf) for leaf in leaves if "." not in leaf]
        if audio_columns(plain, config):
            return None
        raise UserError(
            f"{shard} holds decoded samples in {audio}, and not audio files: cast that column to "
            "Audio() in Hugging Face's datasets, and save it again."
        )
    return audio if f"{audio}.path" in leaves else None


def _is_all_null(table: Any, column: int) -> bool:
    chunks = column_chunks(table, [column])
    # Asking a chunk of a damaged type for its statistics aborts the process.
    counts = (chunk.physical_type == "BYTE_ARRAY" and chunk.statistics for chunk in chunks)
    return all(count and count.has_null_count and not count.num_values for count in counts)


def built(
    shard: str, rows: Iterable[dict[str, Any]], builder: EmbeddedRows | RowBuilder, audio: str = ""
) -> Iterator[Row]:
    """`audio` is the column that embeds it, if one does."""
    for line, row in enumerate(rows, 1):
        cells = {key: cell["path"] if isinstance(cell, dict) else cell for key, cell in row.items()}
        fields = {column_name(key): str(cell) for key, cell in cells.items() if cell is not None}
        if any(len(cell) > MAX_LINE_LENGTH for cell in fields.values()):
            fault = RowFault(f"a cell has over {MAX_LINE_LENGTH:,} characters", "shorten it")
            yield fault.at(shard, line)
        elif isinstance(builder, EmbeddedRows):
            yield builder.build(line, f"{audio}/{line - 1}", fields)
        else:
            yield builder.build(line, fields)
