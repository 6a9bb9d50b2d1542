"""Cells that are not the plain path and words: times, channels, and the paths of transcripts."""

import json

import numpy as np
import pytest

from deepspeech_tf.errors import UserError
from tests.data.corpora import HEADER, noise, outline, read, write, write_clip, write_lines

YES_GO = [("a.wav", "yes"), ("b.wav", "go")]


@pytest.fixture
def manifest(tmp_path):
    for name in ("a.wav", "b.wav"):
        write_clip(tmp_path / name, noise(3, rate=8000), 8000)
    return lambda text, name="m.csv": write(tmp_path / name, text)


@pytest.mark.parametrize(
    ("names", "times", "unit"),
    [
        ("start;end", "0,5;1.5", None),
        ("Begin Time - hh:mm:ss.ms;End Time - hh:mm:ss.ms", "00:00:00.500;0:01,5", None),
        ("startTime;endTime", "0.5s;1500 ms", None),
        ("onset;offset", "0.5;1.5", None),
        ("tmin;duration", "0.5;1", None),
        ("start (ms);end (ms)", "500;1500", None),
        ("offset_ms;duration_ms", "500;1000", "samples"),
        ("start_sample;end_sample", "4000;12000", None),
        ("ID;duration;start;stop", "u;3;4000;12000", None),
        ("start;stop", "4000;12000", "samples"),
        ("offset;duration", "500;1000", "milliseconds"),
        ("offset;duration;start;end", "0.5;1;70;71", None),
    ],
)
def test_times_in_any_spelling_give_the_same_segment(manifest, names, times, unit):
    [row] = read(manifest(f"wav;{names};text\na.wav;{times};yes\n"), time_unit=unit)
    assert (row.offset, row.duration) == (0.5, 1)


@pytest.mark.parametrize(
    ("times", "words"),
    [("500,1500", "--time_unit"), ("2,1", "does not end after"), ("0:0:0:12,1", "is not a time")],
)
def test_times_that_are_unclear_or_wrong_reject_their_row(manifest, times, words):
    bad, whole = read(manifest(f"file,start,end,text\na.wav,{times},yes\nb.wav,,,go\n"))
    assert bad.kind == "bad_span" and words in str(bad)
    assert (whole.offset, whole.duration) == (None, None)


@pytest.mark.parametrize("times", ["0.4,3.4", "2024-05-01 10:00,2024-05-01 10:01"])
def test_times_that_only_say_where_a_clip_came_from_do_not_cut_it(manifest, times):
    [row] = read(manifest(f"file,start,end,text\na.wav,{times},yes\n"))
    assert (row.offset, row.duration) == (None, None)


def test_channels_count_from_0_and_another_kind_of_channel_is_named(manifest, tmp_path, caplog):
    write_clip(tmp_path / "a.wav", np.stack([noise(), noise(seed=1)], axis=1))
    rows = "".join(f"a.wav,{name},x\n" for name in ("0", "1.0", "B", "Left", "", "BBC"))
    found = read(manifest("file,channel,text\n" + rows))
    assert [row.channel for row in found] == [0, 1, 1, 0, None, None] and "'BBC'" in caplog.text
    assert (
        read(manifest(json.dumps({"audio": "a.wav", "text": "", "channel": [1]})))[0].channel == 1
    )


def test_kaldi_names_channels_in_two_places(tmp_path):
    write_clip(tmp_path / "call.wav", np.c_[noise(), noise()])
    write_clip(tmp_path / "side.wav")
    write(tmp_path / "wav.scp", "a call.wav\nb call.wav\nc side.wav\n")
    write(tmp_path / "reco2file_and_channel", "a call A\nb call B\nc other B\n")
    write(tmp_path / "segments", "1 a 0 1\n2 b 0 1\n3 c 0 1\n4 a 0 1 1\n")
    write_lines(tmp_path / "text", (f"{number} x" for number in "1234"))
    assert [row.channel for row in read(tmp_path)] == [0, 1, None, 1]


@pytest.mark.parametrize("text", [HEADER + "{}", "{}", "file,text_path\n{}"])
def test_the_path_of_a_transcript_is_followed(manifest, text):
    manifest("0 24000 yes", "a.txt")
    manifest("0.5\t1.5\tgo", "timed.txt")
    rows = outline(manifest(text.format("a.wav,a.txt\nb.wav,b.txt\nb.wav,timed.txt\n")))
    assert [rows[0], rows[1][0], rows[2][0]] == [YES_GO[0], "missing_text", "missing_text"]


@pytest.mark.parametrize(
    "text",
    [
        "a.wav,yes\n# day 2, new room\nb.wav,go",
        "Tape 1\nyes;a.wav\ngo;b.wav",
        '"a.wav"\t"yes"\n"b.wav"\t"go"',
        "a.wav,48044,yes\nb.wav,48044,go",
        "a.wav yes\nb.wav  go",
        "u1 a.wav 3000.0 yes\nu2 b.wav 3000.0 go",
        "a\tyes\nb\tgo",
        "a yes\nb go",
        "yes|a.wav\ngo|b.wav",
        HEADER + "a.wav,yes\n# day 2, new room\n# c.wav,no\nb.wav,go",
        "text,file\nyes,a.wav\n# day 2, new room\ngo,b.wav",
    ],
)
def test_lists_with_no_header_or_with_comments(manifest, text, tmp_path):
    assert outline(manifest(text)) == outline(tmp_path) == YES_GO


def test_a_list_with_no_header_asks_what_it_cannot_tell(manifest):
    path = manifest("a.wav,yes,ann\nb.wav,go,ben\n")
    with pytest.raises(UserError, match=r"2 \('yes'\), 3 \('ann'\).*--text_column=2"):
        read(path)
    assert outline(path, text_column="2") == YES_GO
    for separator in ", ":
        with pytest.raises(UserError, match="may be times"):
            read(manifest("a.wav,0.5,1.5,yes\n".replace(",", separator)))


def test_a_quoted_line_break_in_common_voice_joins_no_rows(manifest):
    path = manifest('path\tsentence\na\t"yes\nyes"\na\t"one\nb\ttwo"\n')
    assert [row.text for row in read(path)] == ["yes\nyes", '"one', 'two"']


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"a.lab": "YES"}, ["YES"]),
        ({"a.lab": "0 500000 sil\n500000 900000 go -3.5\n900000 990000 on"}, ["go on"]),
        ({"a.normalized.txt": "two", "a.original.txt": "2"}, ["two"]),
        ({"a.txt": "310 24000 She had.", "a.wrd": "0 4000 she"}, ["She had."]),
        ({"a.txt": "0.5 1.5 yes\n1.5 2 go"}, ["yes", "go"]),
        ({"a_labels.txt": "0.5\t1.5\tyes"}, ["yes"]),
        *(({"a.txt": t}, [t]) for t in ("1 2 3 go", "0 100 km", "1990 2000", "1.5 2.5 percent")),
        *(({"a.txt": t}, [t]) for t in ("5000 10000 people", "1.000 2.000 personas")),
    ],
)
def test_sidecars_lose_their_times_and_keep_their_numbers(tmp_path, files, expected):
    for name, text in {"a.wav": "", **files}.items():
        write(tmp_path / name, text)
    assert [row.text for row in read(tmp_path)] == expected


def test_labels_under_a_title_are_not_one_transcript(tmp_path):
    write(tmp_path / "a.wav", b"")
    write(tmp_path / "a.txt", "Tape 1\n0.5\t1.5\tyes\n\\\t0\t800\n")
    assert outline(tmp_path) == [("malformed_row", 1), ("a.wav", "yes")]


@pytest.mark.parametrize(("times", "is_cut"), [("70,72.4", True), ("70,79", False), ("1,3", False)])
def test_a_padded_clip_that_keeps_the_times_of_its_source_is_read_whole(manifest, times, is_cut):
    [row] = read(manifest(f"file,start,end,text\na.wav,{times},yes\n"))
    assert (row.offset is None) == is_cut


def test_a_unit_that_is_meant_for_another_corpus_leaves_nemo_in_seconds(manifest):
    entry = {"audio_filepath": "a.wav", "offset": 0.5, "duration": 1, "text": "yes"}
    [row] = read(manifest(json.dumps(entry), "m.jsonl"), time_unit="milliseconds")
    assert (row.offset, row.duration) == (0.5, 1)


@pytest.mark.parametrize("names", ["from,to", "In,Out", "start,note"])
def test_columns_that_may_be_times_are_not_ignored_in_silence(manifest, caplog, names):
    [row] = read(manifest(f"file,{names},text\na.wav,1,2,yes\n"))
    assert row.offset is None
    assert "them start and end" in caplog.text


def test_a_mono_clip_may_keep_the_channel_of_its_source(manifest, tmp_path, caplog):
    write_clip(tmp_path / "call.wav", np.stack([noise(), noise(seed=1)], axis=1))
    rows = read(manifest("file,channel,text\na.wav,B,yes\nb.wav,1,go\ncall.wav,B,on\n"))
    assert [row.channel for row in rows] == [None, None, 1]
    assert caplog.text.count("mono audio") == 1


@pytest.mark.parametrize(
    ("lines", "texts"),
    [
        ("a.wav 3.0 yes\nb.wav 2.95 go on\n", ["yes", "go on"]),
        ("a.wav 3 cats\nb.wav 2 dogs\n", ["3 cats", "2 dogs"]),
        ("a.wav 1.5\nb.wav 2.5\n", ["1.5", "2.5"]),
        ('( a "Yes." )\n( b "Go (on)" )\n', ["Yes.", "Go (on)"]),
        ("a.wav\tहाँ |\tann\nb.wav\tजाओ | अब\tben\n", ["हाँ |", "जाओ | अब"]),
        ("a.wav हाँ | अब\nb.wav जाओ | अब\n", ["हाँ | अब", "जाओ | अब"]),
    ],
)
def test_a_list_with_no_header_gives_just_its_words(manifest, lines, texts):
    assert outline(manifest(lines, "m.txt")) == list(zip(["a.wav", "b.wav"], texts, strict=True))
