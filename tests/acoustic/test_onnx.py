"""The commands and the Python API on an ONNX export."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import soundfile

from deepspeech_tf import DecoderConfig, EvaluateConfig, Recognizer, UserError, evaluate
from deepspeech_tf.artifacts.export_folder import Description, read_spec, write_description
from deepspeech_tf.cli.main import load_command
from tests.support import tones

EVERY_COMMAND = """
import sys
import deepspeech_tf
import deepspeech_tf.serving.server
from deepspeech_tf.cli.main import load_command

export, corpus, clip, out = sys.argv[1:]
for name, *flags in (
    ["transcribe", clip],
    ["align", f"--files={corpus}", f"--output_file={out}/aligned.jsonl"],
    ["segment", f"--files={corpus}", f"--output_file={out}/rows.jsonl"],
    ["evaluate", f"--test_files={corpus}", f"--report_file={out}/report.json"],
):
    assert load_command(name).run([f"--export_dir={export}", *flags]) == 0, name
assert deepspeech_tf.Recognizer(export).transcribe(clip).text == "bad cab"
assert not {"tensorflow", "keras", "onnx", "tf2onnx"} & sys.modules.keys()
"""


def test_every_command_runs_it_without_tensorflow(onnx_export, tmp_path):
    corpus = tones.write_corpus(tmp_path / "corpus", ["bad cab", "dec"])
    arguments = [onnx_export, corpus, corpus.with_name("train-000.wav"), tmp_path]
    done = subprocess.run([sys.executable, "-c", EVERY_COMMAND, *arguments], capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    assert done.stdout.startswith(b"bad cab\n")
    assert json.loads((tmp_path / "report.json").read_text())["wer"] == 0
    for name in ("aligned.jsonl", "rows.jsonl"):
        assert json.loads((tmp_path / name).read_text().splitlines()[0])["text"] == "bad cab"


@pytest.mark.parametrize("kind", ["tone_export", "onnx_export"])
def test_an_export_scores_as_its_checkpoint(kind, request, tone_checkpoint, tmp_path):
    corpus = tones.write_corpus(tmp_path, tones.sentences(9, seed=5))
    with corpus.open("a") as file:
        file.write(f"train-000.wav,bed\ntrain-001.wav,xyz\ntrain-002.wav,{'ab' * 99}\ngone.wav,e\n")
    sources = {"checkpoint_dir": tone_checkpoint}, {"export_dir": request.getfixturevalue(kind)}
    theirs, ours = (evaluate(EvaluateConfig(test_files=corpus, batch_size=2, **s)) for s in sources)
    assert (ours.step, ours.skipped) == (theirs.step, theirs.skipped) == (200, 1)
    assert [r.hypothesis for r in ours.results] == [r.hypothesis for r in theirs.results]
    found, expected = ([result.loss for result in each.results] for each in (ours, theirs))
    assert found[:-2] == pytest.approx(expected[:-2], rel=1e-3, abs=1e-3)
    assert found[-2:] == expected[-2:] == [None, None]


@pytest.mark.parametrize("seed", range(3))
def test_any_chunks_of_a_stream_give_the_frames_of_the_whole(int8_export, seed):
    model, audio = Recognizer(int8_export)._transcriber.model, tones.synthesize("cede abba", seed)
    cuts = np.sort(np.random.default_rng(seed).integers(0, len(audio), 12))
    frames, state = [], np.zeros(0, np.float32)
    for number, chunk in enumerate(np.split(audio, [0, *cuts])):
        log_probs, state = model.continue_stream(chunk, state, last=number > len(cuts))
        frames.append(log_probs)
    np.testing.assert_allclose(np.concatenate(frames), model.log_probs([audio])[0], atol=1e-3)


@pytest.mark.parametrize("name", ["model.onnx", "stream.onnx"])
def test_a_cut_off_file_is_named_as_damage(int8_export, tmp_path, name):
    path = shutil.copytree(int8_export, tmp_path / "é 1") / "1" / name
    path.write_bytes(path.read_bytes()[:999])
    with pytest.raises(UserError, match=r"cannot be loaded.*copy the whole export folder"):
        Recognizer(path.parent)


def test_a_gpu_is_refused(onnx_export):
    with pytest.raises(UserError, match="ONNX export runs on the CPU"):
        Recognizer(onnx_export, device="gpu")


def test_the_newest_version_wins_in_either_format(tone_export, int8_export, tmp_path):
    shutil.copytree(tone_export / "1", tmp_path / "1")
    shutil.copytree(int8_export / "1", tmp_path / "2")
    assert Recognizer(tmp_path)._transcriber.spec.model.can_stream


@pytest.mark.slow
def test_int8_reports_what_it_lost(tone_checkpoint, tmp_path, capsys):
    corpus = tones.write_corpus(tmp_path, ["bad cab", "dec"])
    soundfile.write(tmp_path / "train-001.wav", tones.synthesize("bed"), tones.RATE)
    flags = [f"--checkpoint_dir={tone_checkpoint}", f"--export_dir={tmp_path}/export"]
    flags += ["--export_format=onnx", "--quantize=int8"]
    assert load_command("export").run([*flags, "--dev_files=gone.csv"]) == 1
    assert not (tmp_path / "export").exists()
    assert load_command("export").run([*flags, f"--dev_files={corpus}"]) == 0
    said = capsys.readouterr()
    assert said.out == f"{tmp_path}/export/1\n"
    assert "Dev WER: 33.33% as int8, and 33.33% as float (+0.00 points)." in said.err


def test_flags_that_an_export_leaves_idle_are_named(onnx_export, tmp_path, capsys):
    version = shutil.copytree(onnx_export / "1", tmp_path / "1")
    write_description(version, Description(read_spec(version), 0, DecoderConfig(beam_width=4)))
    corpus = tones.write_corpus(tmp_path / "corpus", ["dec"])

    def said(command, *flags):
        assert load_command(command).run([f"--export_dir={version}", *flags]) == 0
        return capsys.readouterr().err

    segment = "segment", f"--files={corpus}", f"--output_file={tmp_path}/rows.jsonl"
    assert "no effect" not in said(*segment)
    assert "The decoding flags have no effect" in said(*segment, "--beam_width=8")
    scored = said("evaluate", f"--test_files={corpus}", "--encoder_cache_dir=cache")
    assert "--encoder_cache_dir has no effect" in scored
