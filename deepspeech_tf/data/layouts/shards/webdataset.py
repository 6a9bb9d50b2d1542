"""WebDataset: a tar file in which a recording's text is in members of the same name."""

import collections
import io
import os
import posixpath
from collections.abc import Iterator
from typing import IO

from deepspeech_tf.data.audio.sources.tar import TarIndex, bytes_between, plain_tar, read_index
from deepspeech_tf.data.layouts.column_mapping import column_name
from deepspeech_tf.data.layouts.json_values import decode_value
from deepspeech_tf.data.layouts.paths import AUDIO_SUFFIXES
from deepspeech_tf.data.layouts.row_parsing import Row, RowFault
from deepspeech_tf.data.layouts.shards.embedded import EmbeddedRows
from deepspeech_tf.data.layouts.transcript_files import untimed_text
from deepspeech_tf.data.settings import ReadingConfig
from deepspeech_tf.errors import UserError
from deepspeech_tf.text.lines import MAX_LINE_LENGTH, as_text, open_regular_file

# What follows the shared name, and the field that it is. Any other .txt is a field of its own name.
_TEXT_ENDINGS = ("txt", "lab", "wrd", "normalized.txt", "text")
_FIELD_ENDINGS = (".txt", ".json", ".lab", ".wrd", ".text", ".transcript", ".sentence", ".speaker")
_SAMPLES_THAT_NAME_FIELDS = 100


def read_webdataset(shard: str, config: ReadingConfig) -> Iterator[Row]:
    """A row for each recording, whose `line` is its number in the shard."""
    index = read_index(tar := plain_tar(shard))
    samples = _samples(index)
    with open_regular_file(tar) as file:
        entries = [_fields(file, index, members, config) for _, members in samples]
    examples = [fields for fields in entries if isinstance(fields, dict) and fields]
    recorded = [fields for (audio, _), fields in zip(samples, entries, strict=True) if audio]
    if not (any(recorded) if config.needs_text else recorded):
        if tar != shard:
            os.unlink(tar)
        raise UserError(
            f"{shard} holds no recording with a .txt or .json of the same name. If it is a shard "
            "of NeMo's, give its manifest. If it is an archive of a corpus, unpack it."
        )
    names = {name: 0 for fields in examples[:_SAMPLES_THAT_NAME_FIELDS] for name in fields}
    rows = EmbeddedRows(shard, list(names or ["text"]), config)
    no_audio = RowFault("no recording in the shard has this name", "add it", "missing_audio")
    for number, ((audio, members), fields) in enumerate(zip(samples, entries, strict=True), 1):
        if not audio:
            yield no_audio.at(shard, number, f"{shard}#{next(iter(members.values()))}")
        elif isinstance(fields, RowFault):
            yield fields.at(shard, number, f"{shard}#{audio}")
        else:
            yield rows.build(number, audio, fields)
    if index.damaged_at is not None:
        reason = f"the shard is damaged or cut short at byte {index.damaged_at:,}, so rows are lost"
        yield RowFault(reason, "copy it again").at(shard, len(samples) + 1)


def _samples(index: TarIndex) -> list[tuple[str, dict[str, str]]]:
    """Each recording with the other members of its name, by their endings; then any without one."""
    names = [name for name in index.members if not posixpath.basename(name).startswith(".")]
    recordings = [name for name in names if name.lower().endswith(AUDIO_SUFFIXES)]
    # WebDataset ends a name at its first dot, but other tools put dots inside names.
    stems = {posixpath.splitext(name)[0] for name in recordings}
    others: dict[str, dict[str, str]] = collections.defaultdict(dict)
    for name in names:
        if name.lower().endswith(_FIELD_ENDINGS):
            key = name
            while key not in stems and "." in posixpath.basename(key):
                key = key.rpartition(".")[0]
            others[key][name[len(key) + 1 :].lower()] = name
    samples, used = [], set()
    sharing = collections.Counter(map(_before_first_dot, recordings))
    for name in recordings:
        key = posixpath.splitext(name)[0]
        if key not in others and sharing[_before_first_dot(name)] == 1:
            key = _before_first_dot(name)
        samples.append((name, others.get(key, {})))
        used.add(key)
    return samples + [("", members) for key, members in others.items() if key not in used]


def _before_first_dot(name: str) -> str:
    folder, base = posixpath.split(name)
    return posixpath.join(folder, base.partition(".")[0])


def _fields(
    file: IO[bytes], index: TarIndex, members: dict[str, str], config: ReadingConfig
) -> dict[str, str] | RowFault:
    fields: dict[str, str] = {}
    # JSON first, so that a text member beside it has the last word.
    for ending, name in sorted(members.items(), key=lambda item: not item[0].endswith("json")):
        start, end = index.members[name]
        if name in index.faults or end - start > MAX_LINE_LENGTH:
            fault = index.faults.get(name, f"is over {MAX_LINE_LENGTH:,} bytes")
            return RowFault(f"the member {name} {fault}", "pack it again", "missing_text")
        content = io.BytesIO(bytes_between(file, start, end))
        try:
            text = as_text(content, config.text_encoding).read().strip()
            value = decode_value(text)[0] if ending.endswith("json") else None
        except UnicodeError:
            cure = "name its encoding, as in --text_encoding=cp1252"
            return RowFault(f"the member {name} is not UTF-8", cure, "missing_text")
        except ValueError as error:
            return RowFault(f"the member {name} is not JSON ({error})", "correct it")
        if isinstance(value, dict):
            fields |= {column_name(k): item for k, item in value.items() if isinstance(item, str)}
        elif value is None:
            if (words := untimed_text(f"#{name}", [*enumerate(text.splitlines())])) is None:
                cure = "unpack the shard, and give its folder"
                return RowFault(f"the member {name} has times of its own", cure, "missing_text")
            field = "text" if ending in _TEXT_ENDINGS else ending.removesuffix(".txt")
            fields[column_name(field)] = words
    return fields
