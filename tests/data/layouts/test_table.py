import json
import unicodedata

import pytest

from deepspeech_tf.errors import UserError
from tests.data.corpora import HEADER, outline, read, write

YES_GO = [("a.wav", "yes"), ("b.wav", "go")]


@pytest.fixture
def manifest(tmp_path):
    for folder in (".", "clips", "wavs"):
        write(tmp_path / folder / "a.wav", b"")
        write(tmp_path / folder / "b.wav", b"")
    return lambda text, encoding="utf-8": write(tmp_path / "m.csv", text, encoding)


@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize(
    "text",
    [
        HEADER + "a.wav,yes\nb.wav,go",
        "sep=,\nMy text, and audio files\nFile,2024\n\n" + HEADER + "a.wav,yes\n,\n\nb.wav,go\n",
        " Transcript , WAV Filename \nyes, a.wav\ngo,b.wav \n",
        ",wav_filename,text,transcript,,\n0,a.wav,no,yes,,\n1,b.wav,no,go\n",
        '"wav_filename","transcript"\n"a.wav", "yes"\n"b.wav","go",\n',
        HEADER + "a.wav,yes\n\ufeff" + HEADER + "b.wav,go\n",
        "```csv\n" + HEADER + "a.wav,yes\n# from Tuesday\nb.wav,go\n```\n",
        "File,Text\na.wav,yes\nb.wav,go\n",
        "a,Yes.,yes\nb,Go!,go\n",
        'Recordings,,\n\n"a","Yes.","yes",\n"b","go","",\n',
    ],
)
def test_tables_as_people_save_them(manifest, text, separator):
    assert outline(manifest(text.replace(",", separator))) == YES_GO


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ('a.wav,"yes\nb.wav,go\n', [("malformed_row", 2), ("b.wav", "go")]),
        ('a.wav,"yes\nb.wav,go"\n', [("malformed_row", 2), ("b.wav", 'go"')]),
        ('a.wav,"yes\nb.wav,"go"\n', [("malformed_row", 2), ("b.wav", "go")]),
        ('a.wav,"yes,\n\n""no"""\nb.wav\n', [("a.wav", 'yes,\n\n"no"'), ("missing_text", 5)]),
        ("a.wav,yes, please\n,go\n", [("malformed_row", 2), ("malformed_row", 3)]),
        ("https://example.invalid/a.wav,yes\n", [("not_a_file", 2)]),
    ],
)
def test_a_faulty_row_takes_no_other_with_it(manifest, rows, expected):
    assert outline(manifest(HEADER + rows)) == expected


def test_quotation_marks_are_ordinary_in_common_voice(manifest):
    rows = read(manifest('client_id\tpath\tsentence\nx\ta.wav\t"yes\ny\tb.wav\t"go" on"\n'))
    assert [(row.speaker, row.text) for row in rows] == [("x", '"yes'), ("y", '"go" on"')]
    assert rows[0].audio.endswith("/clips/a.wav")


def test_a_comma_in_headerless_text_is_not_taken_for_the_spoken_form(manifest):
    assert outline(manifest("a,yes\nb,go, now\n")) == [("a.wav", "yes"), ("malformed_row", 2)]


def test_a_transcript_is_not_taken_for_a_heading_or_a_comment(manifest):
    assert outline(manifest("a|yes\nb|audio\n")) == [("a.wav", "yes"), ("b.wav", "audio")]
    assert outline(manifest("text,path\n# 1,a\n")) == [("a", "# 1")]


@pytest.mark.parametrize(
    ("rows", "texts", "speakers", "warns"),
    [
        ("a|Yes.|1.00\nb|Go.|0,7", ["Yes.", "Go."], ["", ""], True),
        ("a|Yes.|3\nb|Go.|14", ["Yes.", "Go."], ["3", "14"], True),
        ("a|Yes.|ann\nb|Go.|ann", ["Yes.", "Go."], ["ann", "ann"], True),
        ("a|Yes please|ann\nb|Go|ben", ["Yes please", "Go"], ["ann", "ben"], True),
        ("a|你好|spk1\nb|再见|spk2", ["你好", "再见"], ["spk1", "spk2"], True),
        ("a|In 1984|In nineteen 84\nb|Go|Go", ["In nineteen 84", "Go"], ["", ""], False),
        ("a|1|one\nb|2|two", ["one", "two"], ["", ""], False),
        ("a|ann|yes\nb|ann|go", ["yes", "go"], ["", ""], False),
        ("a|漢字|かんじ\nb|本|ほん", ["かんじ", "ほん"], ["", ""], True),
    ],
)
def test_a_third_column_is_read_as_what_it_holds(manifest, caplog, rows, texts, speakers, warns):
    found = read(manifest(rows))
    assert ([row.text for row in found], [row.speaker for row in found]) == (texts, speakers)
    assert ("--text_column=" in caplog.text) == warns
    for number in (2, 3):
        cells = [line.split("|")[number - 1] for line in rows.splitlines()]
        assert [row.text for row in read(manifest(rows), text_column=str(number))] == cells


@pytest.mark.parametrize(
    ("header", "flag", "value"),
    [
        ("file_name,text,sentence", "text_column", "Text"),
        ("file_name,words,notes", "text_column", "words"),
        ("audio,text,file", "audio_column", "audio"),
        ("recording,text,notes", "audio_column", "recording"),
    ],
)
def test_an_unclear_column_names_the_flag_that_settles_it(manifest, header, flag, value):
    path = manifest(f"{header}\na.wav,yes,x\nb.wav,go,x\n")
    with pytest.raises(UserError, match=f"m.csv:1 .*--{flag}="):
        read(path)
    assert outline(path, **{flag: value}) == YES_GO


def test_a_column_flag_that_matches_nothing_is_not_silent(manifest, caplog):
    assert outline(manifest(HEADER + "a.wav,yes\n"), text_column="wrods") == YES_GO[:1]
    assert "no column wrods" in caplog.text


def test_a_legacy_encoding_names_the_flag_that_settles_it(manifest):
    path = manifest(HEADER + "a.wav,sí\n", "cp1252")
    with pytest.raises(UserError, match=r"m.csv:2 is not UTF-8.*--text_encoding"):
        read(path)
    assert outline(path, text_encoding="cp1252") == [("a.wav", "sí")]


def test_a_duration_cuts_only_beside_an_offset_or_in_nemo(manifest):
    def span(text):
        [row] = read(manifest(text))
        return row.offset, row.duration

    assert span("wav_filename;duration;transcript\na.wav;1,5;yes") == (None, None)
    assert span("wav_filename;offset;duration;transcript\na.wav;0,25;1,5;yes") == (0.25, 1.5)
    assert span(json.dumps({"audio_filepath": "a.wav", "duration": 1.5, "text": ""})) == (None, 1.5)


@pytest.mark.parametrize(
    "prefix", ["clips\\", ".\\clips\\", "C:\\Me\\clips\\", "\\\\nas\\x\\clips\\"]
)
def test_windows_paths_are_found_and_a_missing_one_is_not_replaced(manifest, tmp_path, prefix):
    (tmp_path / "clips/b.wav").unlink()
    first, second = read(manifest(f"{HEADER}{prefix}a.wav,yes\n{prefix}b.wav,go\n"))
    assert first.audio == str(tmp_path / "clips/a.wav")
    assert second.audio != str(tmp_path / "b.wav")


def test_a_file_name_is_found_in_either_unicode_form(manifest, tmp_path):
    stored = write(tmp_path / unicodedata.normalize("NFD", "café.wav"), b"")
    assert stored.samefile(read(manifest(HEADER + "café.wav,yes\n"))[0].audio)


def test_parent_paths_start_from_where_a_linked_folder_really_is(tmp_path):
    audio = write(tmp_path / "real/a.wav", b"")
    write(tmp_path / "real/lists/m.csv", HEADER + "../a.wav,yes\n")
    (tmp_path / "link").symlink_to(tmp_path / "real/lists")
    assert audio.samefile(read(tmp_path / "link/m.csv")[0].audio)


@pytest.mark.parametrize(
    "text",
    [
        "file_name,text\ntrain/a.wav,yes\ntest/b.wav,go\n",
        "path,text,split\na.wav,yes,train\nb.wav,go,test\n",
    ],
)
def test_a_manifest_that_mixes_splits_gives_each_row_its_own(manifest, text):
    assert outline(manifest(text)) == YES_GO
    assert [row.split for row in read(manifest(text))] == ["train", "test"]
