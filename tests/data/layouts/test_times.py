"""Times that are missing, and times that are not finite, in each layout that applies them."""

import json
import math

import pytest

from tests.data.corpora import lhotse_cut, read, write, write_lines

NOT_FINITE = [math.nan, math.inf, -math.inf]


def as_json(path, rows):
    return write(path / "m.json", json.dumps(rows, indent=1))


def as_json_lines(path, rows):
    return write_lines(path / "m.jsonl", map(json.dumps, rows))


def as_csv(path, rows):
    cells = [rows[0], *(["" if x is None else str(x) for x in row.values()] for row in rows)]
    return write_lines(path / "m.csv", map(",".join, cells))


def as_parquet(path, rows):
    parquet = pytest.importorskip("pyarrow.parquet")
    parquet.write_table(pytest.importorskip("pyarrow").Table.from_pylist(rows), path / "m.parquet")
    return path / "m.parquet"


@pytest.mark.parametrize("writer", [as_json, as_json_lines, as_csv, as_parquet])
@pytest.mark.parametrize("names", [("offset", "duration"), ("start", "end"), ("Begin (s)", "dur")])
def test_a_time_that_is_not_finite_rejects_its_row_and_an_empty_one_does_not(
    tmp_path, writer, names
):
    bad = [times for x in NOT_FINITE for times in ((x, 2.0), (0.0, x), (x, x))]
    rows = [
        {"audio_filepath": "a.wav", "text": "yes", **dict(zip(names, times, strict=True))}
        for times in [(0.0, 2.0), (None, None), *bad]
    ]
    segment, whole, *rest = read(writer(tmp_path, rows))
    assert (segment.offset, segment.duration, whole.offset, whole.duration) == (0, 2, None, None)
    assert [row.kind for row in rest] == ["bad_span"] * len(bad)
    assert all("is not a time" in row.reason for row in rest)


@pytest.mark.parametrize("time", NOT_FINITE)
def test_nested_times_must_be_finite_too(tmp_path, time):
    said = {"start": 0, "duration": 1, "text": "yes"}
    entries = [
        {"path": "a.wav", "segments": [{"start": time, "end": time, "text": "yes"}]},
        {"wav": {"file": "a.wav", "start": time, "stop": time}, "words": "yes"},
        *(lhotse_cut([said | {name: time}]) for name in ("start", "duration")),
        *(lhotse_cut([said], **{name: time}) for name in ("start", "duration")),
    ]
    for entry in entries:
        assert [row.kind for row in read(as_json_lines(tmp_path, [entry]))] == ["bad_span"]


def test_any_other_nan_is_a_missing_value(tmp_path):
    row = {"audio_filepath": "a.wav", "text": "yes", "speaker": math.nan}
    kept, untranscribed = read(as_json_lines(tmp_path, [row, row | {"text": math.nan}]))
    assert (kept.speaker, untranscribed.kind) == ("", "missing_text")
    said = {"start": 0, "duration": 1, "text": "yes", "speaker": math.nan}
    [kept] = read(as_json_lines(tmp_path, [lhotse_cut([said])]))
    assert kept.speaker == ""
