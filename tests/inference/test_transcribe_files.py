"""Where `transcribe` writes and what it leaves alone, with a model that always hears one word."""

import errno
import os
from pathlib import Path

import pytest
from praatio import textgrid as praat

from deepspeech_tf.cli.transcribe import COMMAND
from deepspeech_tf.decoding.words import Transcript, Word
from deepspeech_tf.errors import UserError
from deepspeech_tf.inference import transcribe_files as job
from deepspeech_tf.inference.output.formats import SUFFIXES
from deepspeech_tf.inference.settings import TranscribeConfig
from tests.data.corpora import noise, outline, write, write_clip


class Model:
    sample_rate, word, meanwhile = 16000, "heard", staticmethod(bool)

    def __init__(self, *_, **__):
        pass

    def segments(self, blocks, watcher, may_stay_whole):
        return blocks

    def transcribe_each(self, recordings, n_best):
        for blocks in recordings:
            seconds = sum(map(len, blocks)) / self.sample_rate
            self.meanwhile()
            yield Transcript(self.word, (Word(self.word, 0.1, seconds, 1),))


@pytest.fixture
def transcribe(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(job, "Transcriber", Model)
    caplog.set_level("INFO")
    for name in "az":
        write_clip(tmp_path / f"c/{name}.wav")

    def run(form, inputs=("c",), output_dir="c", **flags):
        config = TranscribeConfig(
            export_dir="x", output_format=form, output_dir=output_dir, **flags
        )
        return job.transcribe_files(config, inputs), caplog.messages[-1]

    return run


@pytest.mark.parametrize(("form", "suffix"), SUFFIXES.items())
def test_a_file_that_exists_is_skipped_and_counted(transcribe, caplog, form, suffix):
    mine = write(Path(f"c/a{suffix}"), "mine")
    failures, last = transcribe(form, ["c/a.wav", "c/z.wav"])
    assert not failures and "Wrote 1 " in last and "skipped 1 " in last
    assert mine.read_text() == "mine" and "remove" not in caplog.text


@pytest.mark.parametrize(("form", "suffix"), SUFFIXES.items())
def test_overwrite_replaces_all_but_a_persons_tiers(transcribe, monkeypatch, form, suffix):
    mine = write(Path(f"c/a{suffix}"), "mine")
    transcribe(form)
    monkeypatch.setattr(Model, "word", "better")
    assert transcribe(form, overwrite=True)[0] == 0
    assert "better" in Path(f"c/z{suffix}").read_text()
    assert (mine.read_text() == "mine") == (form in ("eaf", "textgrid"))
    if form in ("text", "srt"):
        assert [kind for kind, _ in outline("c")] == ["draft"] * 2


def test_overwrite_spares_an_input_and_what_a_link_points_to(transcribe):
    sound = Path("c/a.wav").rename("c/a.txt").read_bytes()
    Path("c/z.txt").symlink_to(write(Path("notes"), "mine").resolve())
    assert transcribe("text", ["c/a.txt", "c/z.wav"], overwrite=True)[0] == 0
    assert (Path("c/a.txt").read_bytes(), Path("notes").read_text()) == (sound, "mine")


def test_overwrite_is_refused_where_no_file_is_written(transcribe):
    with pytest.raises(UserError, match="no effect"):
        transcribe("text", output_dir=None, overwrite=True)
    assert COMMAND.run(["--export_dir=x", "--overwrite", "-"]) == 1


@pytest.mark.parametrize("suffix", [".eaf", ".TextGrid"])
@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize("moment", ["inference", "write"])
def test_a_file_that_is_saved_during_the_job_is_kept(
    transcribe, monkeypatch, suffix, overwrite, moment
):
    form, path = suffix[1:].lower(), Path(f"c/a{suffix}")
    if overwrite:
        transcribe(form)
    place = (Model, "meanwhile") if moment == "inference" else (os, "fsync")
    monkeypatch.setattr(*place, lambda _: write(path, "mine"))
    failures, last = transcribe(form, overwrite=overwrite)
    assert not failures and "Wrote 1 " in last and "skipped 1 " in last
    assert path.read_text() == "mine"


def test_a_text_that_is_typed_during_the_job_is_no_draft_though_the_model_agrees(
    transcribe, monkeypatch
):
    monkeypatch.setattr(Model, "meanwhile", lambda _: write(Path("c/a.txt"), "heard\n"))
    transcribe("text")
    assert outline("c") == [("a.wav", "heard"), ("draft", 1)]


def test_a_failed_overwrite_leaves_the_old_draft_a_draft(transcribe, monkeypatch):
    def replace(partial, path, real=os.replace):
        if path.name == "a.txt":
            raise OSError(errno.ENOSPC, "No space left on device")
        real(partial, path)

    transcribe("text")
    monkeypatch.setattr(Model, "word", "better")
    monkeypatch.setattr(os, "replace", replace)
    assert transcribe("text", overwrite=True)[0] == 1
    assert Path("c/a.txt").read_text() == "heard\n" and outline("c") == [("draft", 1)] * 2


def test_a_result_that_cannot_be_written_ends_no_other(transcribe, caplog):
    fits, too_long = "ሰ" * 78, "ሰ" * 83
    for name in (fits, too_long, "b/b"):
        write_clip(Path(f"c/{name}.wav"))
    write(Path("out/b"), "a file where a folder is needed")
    assert transcribe("textgrid", output_dir="out")[0] == 2
    assert {path.stem for path in Path("out").glob("*.TextGrid")} == {"a", "z", fits}
    assert "shorter name" in caplog.text and "disk" not in caplog.text


@pytest.mark.parametrize(("rate", "frames"), [(44100, 54321), (16000, 12345), (8000, 8000)])
def test_a_textgrid_ends_exactly_where_its_sound_does(transcribe, rate, frames):
    write_clip(Path("c/a.wav"), noise(4)[:frames], rate)
    transcribe("textgrid")
    grid = praat.openTextgrid("c/a.TextGrid", includeEmptyIntervals=True, reportingMode="error")
    ends = {end for tier in grid.tiers for end in (tier.maxTimestamp, tier.entries[-1].end)}
    assert ends == {grid.maxTimestamp} == {frames / rate}
