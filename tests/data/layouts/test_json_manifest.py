import json

import pytest

from deepspeech_tf.data.layouts import json_values
from deepspeech_tf.errors import UserError
from deepspeech_tf.text.lines import MAX_LINE_LENGTH
from tests.data.corpora import outline, read, write, write_lines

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
        ('{"audio_filepath": "a.wav"}', "missing_text"),
        ('{"audio_filepath": "a.wav", "text": null}', "missing_text"),
        ('{"audio_filepath": "a.wav", "text": "x", "offset": -1}', "bad_span"),
        ('{"audio_filepath": "a.wav", "text": "x", "offset": [1]}', "bad_span"),
        ('{"audio_filepath": "a.wav", "text": "x", "duration": "0:01"}', "bad_span"),
    ],
)
def test_a_bad_first_line_rejects_only_itself(tmp_path, line, kind):
    assert outline(write_lines(tmp_path / "m.json", [line, GOOD])) == [(kind, 1), ("b.wav", "go")]


@pytest.mark.parametrize("depth", [json_values.MAX_NESTING, 200_000])
def test_nesting_past_the_limit_is_refused(tmp_path, depth):
    def entry(depth):
        return f'{GOOD[:-1]}, "extra": {"[" * depth}{"]" * depth}}}'

    lines = [entry(json_values.MAX_NESTING - 1), entry(depth)]
    kept, rejected = read(write_lines(tmp_path / "m.json", lines))
    assert (kept.text, rejected.reason) == (
        "go",
        "the line is not JSON (nested more than 100 deep)",
    )
    with pytest.raises(UserError, match=r"m.json:2 .*nested more than 100 deep"):
        read(write(tmp_path / "m.json", f"[\n{entry(depth)}]"))


def test_a_document_may_be_one_line_of_any_length_but_an_entry_may_not(tmp_path):
    samples = [{"wav_path": f"{index}.wav", "text": "x" * 30_011} for index in range(100)]
    path = write(tmp_path / "m.json", json.dumps({"samples": samples, "root_path": "/corpus"}))
    assert path.stat().st_size > 3 * MAX_LINE_LENGTH
    assert [row.audio for row in read(path)] == [f"/corpus/{index}.wav" for index in range(100)]
    for length in (MAX_LINE_LENGTH, 3 * MAX_LINE_LENGTH):
        with pytest.raises(UserError, match="under 1,000,000 characters"):
            read(write(path, json.dumps([{"wav_path": "a.wav", "text": "x" * length}])))


def test_a_moved_deepspeech_pytorch_corpus_is_found_beside_its_manifest(tmp_path):
    write(tmp_path / "a.wav", b"")
    write(tmp_path / "a.txt", "yes\n")
    samples = [{"wav_path": f"{name}.wav", "transcript_path": f"{name}.txt"} for name in "ab"]
    text = json.dumps({"root_path": "/gone", "samples": samples}, indent=2)
    assert outline(write(tmp_path / "m.json", text)) == [("a.wav", "yes"), ("missing_text", 8)]
