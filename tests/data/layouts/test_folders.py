"""Corpora that are folders: Kaldi, Sphinx, trees of transcripts, and telling splits apart."""

from pathlib import Path

import pytest

from deepspeech_tf.errors import UserError
from tests.data import corpora
from tests.data.corpora import noise, outline, read, write, write_lines

ROWS = [(noise(0.01), "yes")]


@pytest.mark.parametrize("layout", corpora.LAYOUTS)
def test_splits_are_listed_and_each_can_be_read(tmp_path, layout):
    for split in ("train-clean", "Test"):
        layout(tmp_path / "data" / split, ROWS)
    with pytest.raises(UserError, match="several splits") as error:
        read(tmp_path)
    listed = [line.strip() for line in str(error.value).splitlines()[1:]]
    assert [Path(path).relative_to(tmp_path).parts[1] for path in listed] == ["Test", "train-clean"]
    assert [[row.text for row in read(path)] for path in listed] == [["yes"], ["yes"]]


def test_a_test_folder_inside_the_training_clips_is_not_merged(tmp_path):
    corpora.plain_folder(tmp_path, ROWS)
    corpora.plain_folder(tmp_path / "test", ROWS)
    with pytest.raises(UserError, match="several splits"):
        read(tmp_path)


def test_folders_that_are_not_splits_are_one_corpus_even_with_a_loop(tmp_path):
    for speaker in ("devon", "valerie", "latest"):
        corpora.plain_folder(tmp_path / speaker, ROWS)
    (tmp_path / "devon/loop").symlink_to(tmp_path)
    assert outline(tmp_path) == [("u000.wav", "yes")] * 3


def test_a_plain_folder_names_what_lacks_a_partner_and_skips_the_rest(tmp_path):
    names = ["a.WAV", "a.TXT", "a.json", "b.m4a", "b.m4a.txt", "c.rec", "c.txt", "d.wav", "e.txt"]
    for name in [*names, "._a.WAV", "README.txt", "speakers.csv", "docs/plan.txt"]:
        write(tmp_path / name, "yes")
    kept = [("a.WAV", "yes"), ("b.m4a", "yes"), ("c.rec", "yes")]
    assert outline(tmp_path) == [*kept, ("missing_text", 1), ("missing_audio", 1)]


def test_a_folder_with_no_corpus_says_what_one_is(tmp_path):
    write(tmp_path / "a.wav", b"")
    with pytest.raises(UserError, match="holds no corpus"):
        read(tmp_path)


def test_kaldi_faults_are_named_where_they_are_and_no_command_is_run(tmp_path):
    proof = tmp_path / "ran"
    write_lines(tmp_path / "wav.scp", ["r1 a b.wav", f"r2 touch {proof} |", "r3 raw.ark:12"])
    segments = ["u1 r1 1.5 -1", "u2 r2 0 1", "u3 r3 0 1", "u4 r1 2 1", "u5 r9 0 1", "u6 r1 0 1"]
    write_lines(tmp_path / "segments", segments)
    write_lines(tmp_path / "text", [f"u{index} yes" for index in (1, 2, 3, 4, 5, 7, 1)])
    write(tmp_path / "utt2spk", "u1 ann\n")
    kept, *rejected = read(tmp_path / "wav.scp")
    assert (kept.audio, kept.offset, kept.duration) == (str(tmp_path / "a b.wav"), 1.5, None)
    assert kept.speaker == "ann"
    assert [(Path(row.file).name, row.line, row.kind) for row in rejected] == [
        ("wav.scp", 2, "not_a_file"),
        ("wav.scp", 3, "not_a_file"),
        ("segments", 4, "bad_span"),
        ("segments", 5, "missing_audio"),
        ("text", 6, "missing_audio"),
        ("text", 7, "missing_audio"),
        ("segments", 6, "missing_text"),
    ]
    assert not proof.exists()


def test_a_kaldi_id_with_two_meanings_is_refused(tmp_path):
    write(tmp_path / "wav.scp", "u1 a.wav\nu1 b.wav\n")
    write(tmp_path / "text", "u1 yes\n")
    with pytest.raises(UserError, match=r"wav.scp:2: the id u1 is also on line 1"):
        read(tmp_path)


def test_a_missing_sphinx_line_shifts_no_other(tmp_path):
    write_lines(tmp_path / "etc/x.fileids", ["s/a", "s/b", "s/c", "t/c"])
    lines = ["<s> YES(2) ++UM++ <sil> NO </s> (a)", "GO (c)", "STOP (t/c)", "LOST (d)"]
    path = write_lines(tmp_path / "etc/x.transcription", lines)
    expected = [("a", "YES NO"), ("missing_text", 2), ("c", "GO"), ("c", "STOP")]
    assert outline(path) == [*expected, ("missing_audio", 4)]
