import csv
import io
import json
import os
import select
import subprocess
import sys
import types

import numpy as np
import pytest
import soundfile

from deepspeech_tf.cli import check, evaluate
from deepspeech_tf.cli.transcribe import COMMAND
from tests.data.corpora import read
from tests.support.live import talk
from tests.support.tones import RATE, sentences, synthesize, write_corpus


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "talks/old").mkdir(parents=True)
    soundfile.write("talks/a.wav", synthesize("bad cab"), RATE)
    soundfile.write("talks/old/a.flac", synthesize("ace"), RATE)
    return tmp_path


@pytest.fixture
def transcribe(fake_export, capsys):
    def run(*arguments):
        capsys.readouterr()
        status = COMMAND.run([f"--export_dir={fake_export}", *map(str, arguments)])
        return status, *capsys.readouterr()

    return run


def raw(samples):
    return (samples * 32767).astype("<i2").tobytes()


def test_one_file_gives_its_text_alone(transcribe, folder):
    assert transcribe("talks/a.wav") == (0, "bad cab\n", "")


def test_bad_files_are_named_and_the_rest_are_done(transcribe, folder):
    (folder / "talks/broken.wav").write_bytes(b"RIFF nonsense")
    status, out, err = transcribe("missing.wav", "talks")
    assert (status, out) == (1, "talks/a.wav\tbad cab\ntalks/old/a.flac\tace\n")
    assert "missing.wav" in err and "broken.wav" in err and "2 of 4" in err


@pytest.mark.parametrize("decoder", [[], ["--beam_width=8", "--hot_words=dace:8"]])
def test_the_text_is_that_of_evaluate(transcribe, tone_checkpoint, tone_export, tmp_path, decoder):
    corpus = write_corpus(tmp_path / "noisy", sentences(12, seed=9))
    random = np.random.default_rng(0)
    for path in sorted(corpus.parent.glob("*.wav")):  # Noise makes the model's mistakes count too.
        samples, _ = soundfile.read(path)
        soundfile.write(path, samples + random.normal(0, 0.12, len(samples)), 17000)
    table = tmp_path / "table.csv"
    flags = [f"--checkpoint_dir={tone_checkpoint}", f"--test_files={corpus}"]
    assert evaluate.COMMAND.run([*flags, f"--test_output_file={table}", *decoder]) == 0
    rows = list(csv.DictReader(table.read_text("utf-8-sig").splitlines()))

    _, out, _ = transcribe(f"--export_dir={tone_export}", *decoder, corpus.parent)

    assert any(row["hypothesis"] != row["reference"] for row in rows)
    assert sorted(out.splitlines()) == sorted(f"{r['audio']}\t{r['hypothesis']}" for r in rows)


def test_json_lines_hold_the_path_as_given_words_and_alternatives(transcribe, folder):
    _, out, _ = transcribe("--output_format=jsonl", "--n_best=2", "./talks/a.wav")
    row = json.loads(out)
    assert (row["audio"], row["text"]) == ("./talks/a.wav", "bad cab")
    assert [list(word) for word in row["words"]] == [["word", "start", "end", "confidence"]] * 2
    assert len(row["alternatives"]) == 2


def test_an_odd_file_name_stays_on_its_line(transcribe, folder):
    name = os.fsdecode(b"talks/\xff\n\t\x1b\xe2\x80\xa8.wav")
    os.rename("talks/a.wav", name)
    assert len(transcribe("talks")[1].splitlines()) == 2
    (line,) = transcribe("--output_format=jsonl", name)[1].splitlines()
    assert json.loads(line)["audio"] == name


def test_subtitles_for_several_inputs_go_beside_them_and_replace_nothing(transcribe, folder):
    _, single, _ = transcribe("--output_format=srt", "talks/a.wav")
    (folder / "talks/old/a.srt").write_text("my own")
    status, out, err = transcribe("--output_format=srt", "talks")
    assert (status, out) == (0, "") and "skipped 1 " in err.splitlines()[-1]
    assert (folder / "talks/a.srt").read_text() == single and "bad cab" in single
    assert (folder / "talks/old/a.srt").read_text() == "my own"


@pytest.mark.parametrize("name", ["a.eaf", "a.TextGrid"])
def test_tiers_are_corrected_beside_the_audio_and_read_as_a_corpus(transcribe, folder, name):
    flag, draft = f"--output_format={name[2:].lower()}", folder / "talks" / name
    assert transcribe(flag, "talks")[:2] == (0, "")
    draft.write_text(draft.read_text().replace("bad cab", "bad cad"))
    status, _, err = transcribe(flag, "--output_dir=talks", "talks")
    assert status == 0 and "skipped 2 " in err.splitlines()[-1]
    assert check.COMMAND.run(["--files=talks", "--output_file=k.jsonl"]) == 0
    rows = [json.loads(line) for line in (folder / "k.jsonl").read_text().splitlines()]
    found = [(os.path.basename(row["audio_filepath"]), row["text"]) for row in rows]
    assert found == [("a.wav", "bad cad")]


def test_a_recording_in_two_formats_gets_one_draft(transcribe, folder):
    (folder / "talks/a.mp4").write_bytes((folder / "talks/a.wav").read_bytes())
    status, _, err = transcribe("--output_format=eaf", "talks")
    assert status == 0 and "talks/a.mp4 is taken for a copy of talks/a.wav" in err
    assert [path.name for path in folder.glob("talks/*.eaf")] == ["a.eaf"]
    assert [row.kind for row in read("talks")] == ["draft"] * 2


def test_the_width_of_subtitles_is_a_flag(transcribe, folder):
    soundfile.write("long.wav", synthesize("bad cab ace"), RATE)
    _, out, _ = transcribe("--output_format=srt", "--max_line_width=8", "long.wav")
    assert sorted(map(len, out.splitlines()[2:4])) == [3, 7]


def test_a_folder_is_searched_for_every_kind_of_recording(transcribe, folder):
    for suffix in ("MTS", "m4b", "mpg", "jpg"):  # The content decides the format.
        (folder / f"talks/b.{suffix}").write_bytes((folder / "talks/a.wav").read_bytes())
    names = [line.split("\t")[0][6:] for line in transcribe("talks")[1].splitlines()]
    assert names == ["a.wav", "b.MTS", "b.m4b", "b.mpg", "old/a.flac"]


def test_output_dir_mirrors_the_inputs(transcribe, folder):
    assert transcribe("--output_format=vtt", "--output_dir=out", "talks")[:2] == (0, "")
    assert "bad cab" in (folder / "out/a.vtt").read_text()
    assert "ace" in (folder / "out/old/a.vtt").read_text()


def test_any_model_reads_standard_input_at_any_rate(transcribe, monkeypatch):
    audio = synthesize("bed ab")
    doubled = np.fft.irfft(np.fft.rfft(audio), 2 * len(audio)) * 2
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(raw(doubled))))
    assert transcribe(f"--stdin_sample_rate={2 * RATE}", "-")[:2] == (0, "bed ab\n")


@pytest.mark.parametrize("export", ["fake_export", "fake_streaming_export"])
def test_any_model_writes_a_row_at_each_pause_before_reading_on(
    request, export, monkeypatch, capsys
):
    flags = [f"--export_dir={request.getfixturevalue(export)}", "--output_format=jsonl"]
    blocks, written = [b"", raw(talk("ace")), raw(talk("bad cab", 0.7))], []

    def read1(_):
        written.append(capsys.readouterr().out)
        return blocks.pop()

    pipe = types.SimpleNamespace(read=bytes, read1=read1)
    monkeypatch.setattr(sys, "stdin", types.SimpleNamespace(isatty=bool, buffer=pipe))
    assert COMMAND.run([*flags, "--pause_seconds=0.4", "--n_best=2", "-"]) == 0
    first, last = json.loads(written[1]), json.loads(capsys.readouterr().out)
    assert list(first) == ["audio", "text", "words", "alternatives"]
    assert (first["text"], last["text"]) == ("bad cab", "ace")
    assert last["words"][0]["start"] == pytest.approx(0.76 + 0.7 + 0.1, abs=0.1)


@pytest.mark.parametrize(
    ("parts", "flags", "expected"),
    [
        (["bad ", 0.5, "cab", 1.5, "ace", 3], [], "bad cab\nace\n"),
        (["bad ", 0.5, "cab ", 1.5, "ace"], ["--pause_seconds=2"], "bad cab ace\n"),
        ([3], [], "\n"),
        ([0], ["--output_format=jsonl"], '{"audio": "-", "text": "", "words": []}\n'),
    ],
)
def test_a_pipe_gives_a_line_for_each_turn(transcribe, monkeypatch, parts, flags, expected):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(raw(talk(*parts)))))
    assert transcribe(*flags, "-")[:2] == (0, expected)


def test_a_streaming_model_prints_while_the_pipe_is_open(streaming_export):
    command = [sys.executable, "-m", "deepspeech_tf.cli.transcribe"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    pause = np.random.default_rng(0).normal(0, 0.002, 2 * RATE)
    with subprocess.Popen([*command, f"--export_dir={streaming_export}", "-"], **pipes) as process:
        process.stdin.write(raw(np.concatenate([synthesize("cab bad"), pause])))
        process.stdin.flush()
        assert select.select([process.stdout], [], [], 200)[0]
        assert process.stdout.readline() == b"cab bad\n"
        assert process.communicate(raw(synthesize("ace")), 60) == (b"ace\n", b"")
    assert process.returncode == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Name audio files"),
        (["-", "a.wav"], "goes alone"),
        (["--stdin_sample_rate=8000", "a.wav"], "no effect"),
        (["--pause_seconds=2", "a.wav"], "no effect"),
        (["--n_best=2", "a.wav"], "--output_format=jsonl"),
        (["--export_dir=nowhere", "talks"], "holds no export"),
    ],
)
def test_misuse_is_explained(transcribe, folder, arguments, message):
    status, out, err = transcribe(*arguments)
    assert (status, out) == (1, "") and message in err
