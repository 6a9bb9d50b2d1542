"""Absolute paths that another machine wrote."""

import os

import pytest

from deepspeech_tf.checking.check import CheckConfig
from tests.data.corpora import HEADER, read, write, write_clip, write_lines
from tests.support.screening import screen_for_training


@pytest.mark.parametrize("missing", ["a", "b"])
def test_kaldi_finds_its_own_split_and_cites_the_line_of_a_lost_path(
    tmp_path, monkeypatch, missing
):
    for folder in ("data/train/wav", "data/test/wav", "wav", "data/train"):
        for name in "ab":
            write_clip(tmp_path / folder / f"{name}.wav")
    train = tmp_path / "data/train"
    (train / f"wav/{missing}.wav").unlink()
    write_lines(train / "wav.scp", (f"{n}\t/home/some/kaldi/data/train/wav/{n}.wav" for n in "ba"))
    write(train / "text", "a x\nb x\n")
    monkeypatch.chdir(tmp_path / "data/test")
    config = CheckConfig(files=train)
    corpus = screen_for_training([train], config)
    [kept], [lost] = corpus.utterances, corpus.rejected
    assert os.path.dirname(kept.audio) == str(train / "wav")
    assert (lost.file, lost.line) == (str(train / "wav.scp"), "ba".index(missing) + 1)


@pytest.mark.parametrize(
    ("manifest", "listed", "file", "is_found"),
    [
        ("m.csv", "/old/corpus/clips/s1/a.wav", "clips/s1/a.wav", True),
        ("m.csv", "/old/corpus/a.wav", "a.wav", True),
        ("amh/lists/m.csv", "/old/amh/clips/a.wav", "amh/clips/a.wav", True),
        ("amh/lists/m.csv", "/old/tir/clips/a.wav", "amh/clips/a.wav", False),
        ("Training/m.csv", "/old/train/wav/a.wav", "Training/wav/a.wav", True),
        ("test/m.csv", "/old/train/wav/a.wav", "test/wav/a.wav", False),
        ("test/wav/m.csv", "C:\\train\\wav\\a.wav", "test/wav/a.wav", False),
        ("dev-other/m.csv", "/old/dev-clean/a.wav", "dev-other/a.wav", False),
        ("m.csv", "{here}/a.wav", "a.wav", True),
        ("x/m.csv", "{here}/a.wav", "x/a.wav", False),
    ],
)
def test_a_file_is_taken_only_from_the_same_place(tmp_path, manifest, listed, file, is_found):
    audio = write(tmp_path / file, b"")
    [row] = read(write(tmp_path / manifest, f"{HEADER}{listed.format(here=tmp_path)},yes\n"))
    assert (row.audio == str(audio)) == is_found


def test_files_of_one_name_from_two_folders_are_not_one_file(tmp_path):
    audio = write(tmp_path / "a.wav", b"")
    rows = read(write(tmp_path / "m.csv", f"{HEADER}/old/ann/a.wav,yes\n/old/ben/a.wav,go\n"))
    assert [row.audio for row in rows] == [str(audio), "/old/ben/a.wav"]
