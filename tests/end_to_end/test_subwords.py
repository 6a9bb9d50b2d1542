"""A model of subwords, from its corpus to its word times."""

import json

import pytest

from deepspeech_tf import DecoderConfig, Recognizer, TrainConfig, UserError, export, train
from deepspeech_tf.artifacts.checkpoints import read_best
from deepspeech_tf.cli.main import load_command
from tests.support import runs, tones


def test_it_trains_resumes_and_decodes_in_every_way(tone_corpus, tone_checkpoint, tmp_path):
    run, clip = tmp_path / "run", tones.synthesize("bed cede")
    settings = tones.NO_AUGMENTATION | {"subwords": 12, "init_from": tone_checkpoint}
    train(runs.config(tone_corpus, run, max_steps=200, **settings))
    assert train(TrainConfig(checkpoint_dir=run)).step == 200
    with pytest.raises(UserError, match="--subwords was 12 and is now None"):
        train(TrainConfig(checkpoint_dir=run, subwords=None))
    assert len(read_best(run).spec.alphabet.encode("bed cede")) < len("bed cede")

    lm, version = tmp_path / "lm.arpa", export(run, tmp_path / "export")
    flags = [f"--files={tone_corpus}", f"--checkpoint_dir={run}", f"--lm_path={lm}"]
    assert load_command("build_lm").run(flags) == 0
    recognizer = Recognizer(version, DecoderConfig(lm_path=lm, hot_words="cede:2"))
    first, second = recognizer.transcribe(clip).words
    assert (first.word, second.word) == ("bed", "cede")
    assert first.start < 0.1 + 3.5 * tones.SYMBOL_SECONDS < second.end
    avoiding = Recognizer(version, DecoderConfig(hot_words="bed:-99"))
    assert "bed" not in avoiding.transcribe(clip).text.split()

    corpus, aligned = tones.write_corpus(tmp_path, ["bed cede"]), tmp_path / "aligned.jsonl"
    flags = [f"--export_dir={version}", f"--files={corpus}", f"--output_file={aligned}"]
    assert load_command("align").run(flags) == 0
    row = json.loads(aligned.read_text())
    assert row["score"] == 0 and [word["word"] for word in row["words"]] == ["bed", "cede"]


def test_speech_too_fast_for_letters_fits_as_subwords(tmp_path, capsys):
    corpus = tones.write_corpus(tmp_path, ["abba cede"] * 5 + ["cede abba " * 4], seconds=0.15)
    report = tmp_path / "report.json"
    for flags, rejected in (([], 6), (["--subwords=12"], 1)):
        load_command("check").run([f"--files={corpus}", f"--report_file={report}", *flags])
        assert report.read_text().count("the transcript needs") == rejected
    assert capsys.readouterr().out.count("--subwords gives 12 labels") == 1
