"""Label Studio's exports. The full JSON nests each result; the short JSON and the CSV have a list
of regions beside a list of their texts.
"""

import contextlib
import functools
import itertools
import os
import re
import urllib.parse
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

from rapidfuzz.distance import Indel

from deepspeech_tf.data.layouts.annotations.recordings import RecordingFinder, is_recording
from deepspeech_tf.data.layouts.column_mapping import (
    CHANNEL_NAMES,
    SPEAKER_NAMES,
    RowBuilder,
    audio_columns,
    column_name,
    text_columns,
    the_column,
)
from deepspeech_tf.data.layouts.json_values import decode_value
from deepspeech_tf.data.layouts.row_parsing import Row, RowFault
from deepspeech_tf.data.layouts.times import names_a_time
from deepspeech_tf.data.settings import ReadingConfig
from deepspeech_tf.errors import UserError, printable

_KEPT_COLUMNS = (*SPEAKER_NAMES, *CHANNEL_NAMES, "split", "labelled_by")
_UPLOAD_PREFIX = re.compile("[0-9a-f]{8}-")
_ALIKE = 0.6  # Unrelated sentences share about 0.4 of their letters, in order.
_LETTERS_COMPARED = 200
_UNPAIRED = RowFault(
    "the regions and the texts differ in number, so they cannot be paired",
    "export the project as JSON, and not as JSON-MIN or CSV",
)
_NO_TEXT = RowFault("the task has no transcript", "type one, or remove the task", "missing_text")
_Typed = list[tuple[str, Mapping[str, Any]]]
"""Each text, with the region that it belongs to. That is empty for the whole recording."""


def is_label_studio(keys: Collection[str]) -> bool:
    return any(
        {*keys} >= marks for marks in ({"annotation_id", "annotator"}, {"annotations", "data"})
    )


def read_label_studio(
    file: str, tasks: Iterable[tuple[int, Any]], config: ReadingConfig
) -> Iterator[Row]:
    """`tasks` has each line's object, or its cells by name, or its RowFault."""
    tasks, uploads = [*tasks], _Uploads(file)
    text_column = _text_column([task for _, task in tasks], file, config)
    reading = ReadingConfig(text_encoding=config.text_encoding, time_unit=config.time_unit)
    builder_for = functools.cache(lambda *names: RowBuilder(file, 1, names, reading))
    for _, annotations in itertools.groupby(tasks, _task_id):
        *_, (line, task) = annotations
        audio = ""
        try:
            if isinstance(task, RowFault):
                raise task
            data = {column_name(key): value for key, value in task.get("data", task).items()}
            column, url = _audio_of(data, config)
            audio = uploads.find(url, builder_for(column, "text"))
            if "annotations" in task:
                typed = _nested(task["annotations"], f"{file}:{line}", config)
            else:
                typed = _parallel(data, text_column, config)
            if not typed and config.needs_text:
                raise _NO_TEXT
            cells = {name: value for name, value in data.items() if isinstance(value, str)}
            about = {name: _decoded(data[name]) for name in _KEPT_COLUMNS if name in data}
            # A task that was imported from a manifest may be a segment already.
            own_times = {name: cell for name, cell in cells.items() if names_a_time(name)}
            for at, (text, region) in enumerate(typed or [("", {})]):
                times = {f"{t}_seconds": str(region[t]) for t in ("start", "end") if t in region}
                fields = {name: _of_region(cell, at, len(typed)) for name, cell in about.items()}
                fields |= (times or own_times) | {column: audio, "text": text}
                yield builder_for(*fields).build(line, fields)
        except RowFault as fault:
            yield fault.at(file, line, audio)
        except (KeyError, TypeError, AttributeError):
            yield RowFault("the entry is not as Label Studio writes it", "export it again").at(
                file, line
            )


def _task_id(entry: tuple[int, Any]) -> object:
    """The short forms list a task once for each annotation. The last is read."""
    task = entry[1]
    is_listed = isinstance(task, dict) and task.get("id") and task.get("annotation_id")
    return [v for k, v in task.items() if k == "id" or names_a_time(k)] if is_listed else object()


def _audio_of(data: Mapping[str, Any], config: ReadingConfig) -> tuple[str, str]:
    """A column's name that says where paths start, and the path. A project may call it anything."""
    paths = {name: value.strip() for name, value in data.items() if isinstance(value, str)}
    names = audio_columns([*paths], config) or [n for n, v in paths.items() if is_recording(v)]
    column = "audio_filepath" if "audio_filepath" in names else "audio"
    return column, paths[names[0]] if names else ""


def _nested(annotations: Any, place: str, config: ReadingConfig) -> _Typed:
    """Of several annotations, that which is marked as the ground truth, or else the last."""
    done = [each for each in annotations if not each.get("was_cancelled")]
    done.sort(key=lambda each: bool(each.get("ground_truth")))
    boxes: dict[str, _Typed] = {}
    for result in done[-1]["result"] if done else ():
        if result["type"] == "textarea":
            value = result["value"]
            boxes.setdefault(column_name(result["from_name"]), []).append((_text(value), value))
    if len(boxes) > 1 or (boxes and config.text_column):
        return boxes.get(the_column("text", [*boxes], place, config), [])
    return next(iter(boxes.values()), [])


def _text_column(tasks: Iterable[Any], file: str, config: ReadingConfig) -> str:
    """Of a short form, in which an imported draft and its correction are columns like any other."""
    columns: dict[str, dict[int, str]] = {}
    for number, task in enumerate(tasks):
        for key, cell in task.items() if isinstance(task, dict) and "data" not in task else ():
            texts = columns.setdefault(column_name(key), {})
            with contextlib.suppress(RowFault, TypeError):
                texts[number] = _text(_decoded(cell))[:_LETTERS_COMPARED].strip()
    # With the audio's name, a manifest's own name for the text would be taken without a question.
    audio = audio_columns([*columns], config)
    names = [name for name in columns if name not in audio]
    if not (usual := text_columns(names, config)):
        return ""
    rivals = [n for n in names if n in usual or _is_revision(columns[n], columns[usual[0]])]
    if rivals[1:] and column_name(config.text_column or "") not in usual:
        samples = (f"{n}: '{next(filter(None, columns[n].values()), '')[:60]}'" for n in rivals[:9])
        raise UserError(
            f"{file} has several transcripts, and one may be a draft. Name the one that was typed "
            "or corrected with --text_column=NAME:\n  " + "\n  ".join(map(printable, samples))
        )
    return the_column("text", names, file, config)


def _is_revision(texts: Mapping[int, str], others: Mapping[int, str]) -> bool:
    pairs = [(text, others[task]) for task, text in texts.items() if text and others.get(task)]
    alike = sum(Indel.normalized_similarity(a.lower(), b.lower()) > _ALIKE for a, b in pairs)
    return 2 * alike >= len(pairs) and any(a != b for a, b in pairs)


def _of_region(cell: Any, at: int, regions: int) -> str:
    """A choice, such as the speaker, may be made for the whole task or for each region."""
    cell = cell[at] if isinstance(cell, list) and 0 < len(cell) == regions else cell
    return cell if isinstance(cell, str) else ""


def _parallel(fields: Mapping[str, Any], text_column: str, config: ReadingConfig) -> _Typed:
    values = {name: _decoded(value) for name, value in fields.items()}
    if not text_column:  # Nothing was typed, or the box has a name of its own.
        if config.needs_text and values.get("annotation_id"):
            cure = "type one, or name its column with --text_column"
            raise RowFault("the task has no transcript", cure, "missing_text")
        return []
    texts = values.pop(text_column, None) or []
    texts = texts if isinstance(texts, list) else [texts]
    if _are_regions(texts):
        return [(_text(each), each) for each in texts]
    regions = next(filter(_are_regions, values.values()), None)
    if not (regions and texts):
        return [(_text(texts), {})] if texts else []
    if len(regions) != len(texts) or any(isinstance(each, dict) for each in texts):
        raise _UNPAIRED
    return [*zip(map(_text, texts), regions, strict=True)]


def _decoded(cell: Any) -> Any:
    """The CSV holds lists as JSON. A transcript may start with a bracket too."""
    if isinstance(cell, str) and re.match(r'\[\s*[\[{"]|\{\s*"', cell := cell.strip()):
        with contextlib.suppress(ValueError):
            value, end = decode_value(cell)
            return cell if cell[end:].strip() else value
        if '"start"' in cell:
            raise RowFault("the regions are not whole JSON", "export the project again")
    return cell


def _are_regions(value: Any) -> bool:
    are_timed = isinstance(value, list) and [isinstance(v, dict) and "start" in v for v in value]
    return bool(are_timed and all(are_timed))


def _text(value: Any) -> str:
    """A text box can hold several lines."""
    if isinstance(value, dict):
        return _text(value.get("text", ""))
    return value if isinstance(value, str) else " ".join(map(_text, value))


class _Uploads:
    """Label Studio puts a prefix on an uploaded file's name, and underscores for its spaces."""

    def __init__(self, file: str) -> None:
        self._file, self._recordings = file, RecordingFinder()
        self._uploaded_as: dict[str, str] = {}

    def find(self, url: str, builder: RowBuilder) -> str:
        if builder.finds(url):
            return url
        # A file in its local storage is named by a query.
        path = urllib.parse.unquote(url.partition("/local-files/?d=")[2] or url)
        for candidate in (path, f"/{path}"):
            if builder.finds(candidate):
                return candidate
        name = path.rpartition("/")[2]
        original = name[9:] if _UPLOAD_PREFIX.match(name) else name
        for each in (name, original, original.replace("_", " ")):
            found = self._recordings.named(self._file, each)
            # Two uploads of one name are not the same recording.
            if os.path.isfile(found) and self._uploaded_as.setdefault(found, path) == path:
                return found
        return url
