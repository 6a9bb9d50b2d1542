"""Audio inside Parquet or Arrow, as `SHARD#COLUMN/ROW`. pyarrow is the `parquet` extra."""

import contextlib
import io
import tarfile
from collections.abc import Iterator, Sequence
from typing import IO, Any, NamedTuple

from deepspeech_tf.data.audio.recording import AudioError
from deepspeech_tf.data.audio.sources.tar import open_member
from deepspeech_tf.data.audio.sources.unpacking import (
    MAX_MEMBER_BYTES,
    require_plausible_size,
    unpacked,
)
from deepspeech_tf.storage.cache import Stamp, stamp_of
from deepspeech_tf.text.lines import open_regular_file

_BATCH_BYTES = 1 << 28
_MAX_BATCH_ROWS = 1024
_BYTES_PER_ROW = 128


class ParquetCell(NamedTuple):
    shard: str
    place: str

    def open(self) -> IO[bytes]:
        column, _, row = self.place.rpartition("/")
        return open_member(unpack_column(self.shard, column), row, f"{self.shard}#{self.place}")

    def stamp(self) -> Stamp:
        return stamp_of(self.shard, f"{self.shard}#{self.place}")


def unpack_column(shard: str, column: str) -> str:
    """A tar file of the column's audio, named by row. One row alone would cost its whole group."""

    def write(file: IO[bytes]) -> None:
        open_table, read = (
            (open_arrow, read_stream) if is_arrow(shard) else (open_parquet, read_rows)
        )
        with open_table(shard) as table, tarfile.open(fileobj=file, mode="w") as archive:
            for number, row in enumerate(read(shard, table, [column])):
                cell = row.get(column)
                content = cell.get("bytes") if isinstance(cell, dict) else cell
                if isinstance(content, bytes):
                    member = tarfile.TarInfo(str(number))
                    member.size = len(content)
                    archive.addfile(member, io.BytesIO(content))

    return unpacked(shard, f"column {column}", write)


def is_arrow(shard: str) -> bool:
    return shard.lower().endswith(".arrow")


@contextlib.contextmanager
def open_parquet(shard: str) -> Iterator[Any]:
    """A `pyarrow.parquet.ParquetFile`. Its errors become AudioError."""
    with _opened(shard, "Parquet") as file:
        import pyarrow.parquet

        yield pyarrow.parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)


@contextlib.contextmanager
def open_arrow(shard: str) -> Iterator[Any]:
    """A stream of record batches. It is mapped, so reading the text leaves the audio unread."""
    with _opened(shard, "Arrow"):
        import pyarrow.ipc

        with pyarrow.memory_map(shard) as mapped:
            yield pyarrow.ipc.open_stream(mapped)


@contextlib.contextmanager
def _opened(shard: str, kind: str) -> Iterator[IO[bytes]]:
    try:
        import pyarrow.parquet
    except ImportError:
        raise AudioError(shard, f"is {kind}", "install the extra deepspeech-tf[parquet]") from None
    # An open file, because pyarrow would fetch a path that looks like a URL.
    with open_regular_file(shard) as file:
        try:
            yield file
        except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
            if getattr(error, "errno", None):  # The disk's fault, and not the content's.
                raise
            reason = f"cannot be read as {kind} ({' '.join(str(error).split())[:100]})"
            raise AudioError(shard, reason, "copy or download it again") from None


def read_stream(shard: str, stream: Any, columns: Sequence[str]) -> Iterator[dict[str, Any]]:
    total = 0
    for whole in stream:
        batch = whole.select([name for name in columns if name in whole.schema.names])
        batch.validate(full=True)  # A damaged offset would crash the process.
        total += batch.nbytes + _BYTES_PER_ROW * len(batch)
        require_plausible_size(shard, total)
        for row in range(len(batch)):
            yield from batch.slice(row, 1).to_pylist()


def read_rows(shard: str, table: Any, columns: Sequence[str]) -> Iterator[dict[str, Any]]:
    """The rows of these columns, such as `text` or `audio.path`, in bounded memory."""
    within = tuple(f"{column}." for column in columns)
    indices = [n for n, leaf in enumerate(table.schema) if f"{leaf.path}.".startswith(within)]
    sizes = [chunk.total_uncompressed_size for chunk in column_chunks(table, indices)]
    require_plausible_size(shard, sum(sizes) + _BYTES_PER_ROW * table.metadata.num_rows)
    if (largest := max([1, *sizes])) > MAX_MEMBER_BYTES:
        reason = f"has a row group of over {MAX_MEMBER_BYTES >> 30} GiB"
        raise AudioError(shard, reason, "write it with fewer rows in each group")
    # A dictionary can repeat one value, as large as its whole chunk, in every row of a batch.
    rows, total = min(max(_BATCH_BYTES // largest, 1), _MAX_BATCH_ROWS), 0
    for batch in table.iter_batches(rows, columns=list(columns), use_threads=False):
        total += batch.nbytes
        require_plausible_size(shard, total)
        yield from batch.to_pylist()


def column_chunks(table: Any, indices: list[int]) -> Iterator[Any]:
    """The metadata of these columns in each row group."""
    for number in range(table.metadata.num_row_groups):
        # On damaged metadata `column` aborts the process, where opening to read no rows raises.
        next(table.reader.iter_batches(0, [number], indices, use_threads=False), None)
        yield from map(table.metadata.row_group(number).column, indices)
