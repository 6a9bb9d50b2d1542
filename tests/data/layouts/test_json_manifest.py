import gzip
import json
import random
import tracemalloc

import pytest

from deepspeech_tf.data.corpus import read_corpus
from deepspeech_tf.data.settings import ReadingConfig
from deepspeech_tf.errors import UserError
from deepspeech_tf.text.lines import MAX_LINE_LENGTH
from tests.data.corpora import gzipped, lhotse_cut, outline, read, write, write_lines

ENTRIES = [
    {"audio_filepath": "a.wav", "text": "yes", "samples": [{"x": 1}]},
    {"Text": "go", "audio_filepath": "b.wav", "offset": None},
]
GOOD = json.dumps(ENTRIES[1])


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(ENTRIES),
        json.dumps(ENTRIES, indent=2),
        "// exported today\n" + json.dumps(ENTRIES, indent=2),
        f"```json\n{json.dumps(ENTRIES, indent=2)}\n```\n",
        "[" + ",\n".join(map(json.dumps, ENTRIES)) + "]",
        '{"samples": [\n' + "".join(f"{json.dumps(entry)},\n" for entry in ENTRIES) + "]}",
        '{"version": 1,\n "data": ' + json.dumps(ENTRIES) + "}",
        "{" + ",\n".join(f'"u{n}": {json.dumps(entry)}' for n, entry in enumerate(ENTRIES)) + "}",
        "".join(map(json.dumps, ENTRIES)),
        ",\n".join(map(json.dumps, ENTRIES)),
        "// exported\n" + "\n".join(map(json.dumps, ENTRIES)),
        "\n".join(json.dumps(entry, indent=1) for entry in ENTRIES),
    ],
)
def test_lines_lists_and_indented_objects_are_alike(tmp_path, text):
    assert outline(write(tmp_path / "m.txt", text)) == [("a.wav", "yes"), ("b.wav", "go")]


def test_a_number_keeps_its_spelling_as_a_transcript(tmp_path):
    path = write(tmp_path / "m.json", '{"audio_filepath": "a.wav", "text": 1.10}')
    assert outline(path) == [("a.wav", "1.10")]


@pytest.mark.parametrize(
    ("line", "kind"),
    [
        ('{"audio_filepath": "a.wav", "te', "malformed_row"),
        ('{"audio_filepath": "a.wav", "text": "x"', "malformed_row"),
        ("2024 recordings", "malformed_row"),
        ('{"audio_filepath": "a.wav"}', "missing_text"),
        ('{"audio_filepath": "a.wav", "text": null}', "missing_text"),
        ('{"audio_filepath": "a.wav", "text": "x", "offset": -1}', "bad_span"),
        ('{"audio_filepath": "a.wav", "text": "x", "offset": [1]}', "bad_span"),
        ('{"audio_filepath": "a.wav", "text": "x", "duration": "0:01"}', "bad_span"),
    ],
)
def test_a_bad_first_line_rejects_only_itself(tmp_path, line, kind):
    assert outline(write_lines(tmp_path / "m.json", [line, GOOD])) == [(kind, 1), ("b.wav", "go")]


def test_any_row_that_is_cut_anywhere_rejects_only_itself(tmp_path):
    for length in range(2, len(GOOD)):
        path = write_lines(tmp_path / "m.json", [GOOD[:length], GOOD, GOOD[:length], GOOD])
        assert outline(path)[::2] == [("malformed_row", 1), ("malformed_row", 3)]


@pytest.mark.parametrize("seed", range(20))
def test_each_row_keeps_its_text_and_cites_the_line_on_which_it_starts(tmp_path, seed):
    rng = random.Random(seed)
    texts = ["".join(rng.choices('{}[],: "\\\né', k=9)) for _ in range(5)]
    rows = [{"wav": f"{n}.wav", "text": text} for n, text in enumerate(texts)]
    document = rng.choice([rows, {"a": [], "data": rows}, dict(enumerate(rows))])
    indent = rng.choice([None, 0, 2])
    content = json.dumps(document, indent=indent)
    # An indented object opens on the line above its first key.
    lines = [content.count("\n", 0, content.index(row["wav"])) + (indent is None) for row in rows]
    found = read(write(tmp_path / "m.json", content))
    assert [(row.text, row.line) for row in found] == list(zip(texts, lines, strict=True))


def test_a_broken_document_is_refused_at_its_line(tmp_path):
    lines = json.dumps(ENTRIES, indent=1).split("\n")
    lines[3] = lines[3].removesuffix(",")
    with pytest.raises(UserError, match=r"m.json:5 is not JSON \(expecting ','"):
        read(write_lines(tmp_path / "m.json", lines))


def test_json_lines_are_not_held_in_memory(tmp_path):
    path = write_lines(tmp_path / "m.json", [GOOD[:-1] + " " * 100_000 + "}"] * 200)
    tracemalloc.start()
    try:
        assert sum(1 for _ in read_corpus([path], ReadingConfig())) == 200
        assert tracemalloc.get_traced_memory()[1] < path.stat().st_size / 4
    finally:
        tracemalloc.stop()


def test_endless_nesting_is_refused(tmp_path):
    entry = f'{GOOD[:-1]}, "extra": {"[" * 200_000}{"]" * 200_000}}}'
    kept, rejected = read(write_lines(tmp_path / "m.json", [GOOD, entry]))
    assert (kept.text, rejected.reason) == ("go", "the line is not JSON (nested too deeply)")
    with pytest.raises(UserError, match=r"m.json:1 .*nested too deeply"):
        read(write(tmp_path / "m.json", f"[\n{entry}]"))


def test_a_document_may_be_one_line_of_any_length_but_an_entry_may_not(tmp_path):
    samples = [{"wav_path": f"{index}.wav", "text": "x" * 30_011} for index in range(100)]
    path = write(tmp_path / "m.json", json.dumps({"samples": samples, "root_path": "/corpus"}))
    assert path.stat().st_size > 3 * MAX_LINE_LENGTH
    assert [row.audio for row in read(path)] == [f"/corpus/{index}.wav" for index in range(100)]
    [row] = read(write(path, json.dumps([{"wav_path": "a.wav", "text": "x" * MAX_LINE_LENGTH}])))
    assert row.reason == "the entry has over 1,000,000 characters"


def test_a_moved_deepspeech_pytorch_corpus_is_found_beside_its_manifest(tmp_path):
    write(tmp_path / "a.wav", b"")
    write(tmp_path / "a.txt", "yes\n")
    samples = [{"wav_path": f"{name}.wav", "transcript_path": f"{name}.txt"} for name in "ab"]
    text = json.dumps({"root_path": "/gone", "samples": samples}, indent=2)
    assert outline(write(tmp_path / "m.json", text)) == [("a.wav", "yes"), ("missing_text", 8)]


@pytest.mark.parametrize(
    "value",
    [
        {"audio": {"bytes": None, "path": "a.wav"}, "sentence": "yes"},
        {"audio": {"path": "old.wav"}, "file": "a.wav", "text": "yes"},
        {"meta": {"file": "old.wav"}, "audio_filepath": "a.wav", "text": "yes"},
        {"u1": {"wav": "{data_root}/a.wav", "words": "yes"}},
        {"version": "1", "data": [{"path": "a.wav", "text": "yes"}]},
        {"audios": [{"path": "a.wav", "segments": [{"start": 0, "end": 1, "text": "yes"}]}]},
    ],
)
@pytest.mark.parametrize("indent", [None, 2])
def test_nested_entries_plain_or_compressed(tmp_path, value, indent):
    path = write(tmp_path / "m.json", json.dumps(value, indent=indent))
    assert outline(path) == outline(gzipped(path)) == [("a.wav", "yes")]


def test_a_compressed_file_that_is_cut_short_or_grows_too_much_is_refused(tmp_path):
    path = write(tmp_path / "m.json.gz", gzip.compress(GOOD.encode())[:-9])
    with pytest.raises(UserError, match="cannot be read as compressed"):
        read(path)
    write(path, gzip.compress(GOOD.encode()) + gzip.compress(b" " * 2**22) * 1000)
    with pytest.raises(UserError, match="over 200 times its size"):
        read(path)


def test_lhotse_gives_each_supervision_once_on_its_own_channel(tmp_path):
    said = {"start": 8, "duration": 2, "channel": 3, "text": "yes", "speaker": "ann"}
    padding = {"cut": {"id": "p", "duration": 1}}
    cuts = [
        lhotse_cut([said], (2, 3)),
        lhotse_cut([said | {"start": -1}], (2, 3), start=9),
        {
            "tracks": [
                {"cut": lhotse_cut([said | {"start": 1, "channel": [0, 1]}], (0, 1))},
                padding,
            ]
        },
        {"tracks": [{"cut": lhotse_cut([said])}] * 2},
        lhotse_cut([said], recording={"transforms": [{"name": "Speed"}]}),
        lhotse_cut([said | {"start": 0}]),
        lhotse_cut([{"start": 0, "duration": 1}]),
        lhotse_cut(
            [said | {"start": 0}], recording={"sources": [{"type": "command", "channels": [3]}]}
        ),
    ]
    first, padded, *rest = read(gzipped(write_lines(tmp_path / "c.jsonl", map(json.dumps, cuts))))
    assert (first.offset, first.duration, first.channel, first.speaker) == (8, 2, 1, "ann")
    assert (padded.offset, padded.channel) == (1, None)
    kinds = ["malformed_row", "malformed_row", "bad_channel", "missing_text", "not_a_file"]
    assert [row.kind for row in rest] == kinds


def test_lhotse_supervisions_are_read_with_the_recordings_beside_them(tmp_path):
    cut = lhotse_cut([{"start": 1, "duration": 2, "channel": 0, "text": "yes"}])
    path = write(tmp_path / "x_supervisions_all.jsonl", json.dumps(cut["supervisions"][0]))
    with pytest.raises(UserError, match="names no audio"):
        read(path)
    write(tmp_path / "x_recordings_all.jsonl", json.dumps(cut["recording"]))
    assert outline(path) == outline(tmp_path) == [("long.wav", "yes")]
