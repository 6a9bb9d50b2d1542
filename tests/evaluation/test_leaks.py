"""Rows that the model trained on, or whose text its language model holds, flatter no headline."""

import csv
import json
import shutil

import jiwer
import pytest

from deepspeech_tf import EvaluateConfig, evaluate
from deepspeech_tf.cli import build_lm, tune_lm
from deepspeech_tf.decoding.lm.sentences import built_from
from deepspeech_tf.evaluation.summary import summary_text
from tests.support import tones

NEW = ["dab dab dab dab", "bead cede bead", "[Spanish]"]


@pytest.fixture
def unseen(tmp_path):
    """Its first reference has a word that is not spoken, so its rate is not the trained rows'."""
    corpus = tones.write_corpus(tmp_path / "new", [*NEW[:2], "ab"], seed=9)
    text = corpus.read_text().replace(",ab\n", f",{NEW[2]}\n")
    corpus.write_text(text.replace(NEW[0], f"{NEW[0]} cab"))
    return corpus


@pytest.mark.parametrize("model", ["tone_checkpoint", "tone_export", "onnx_export"])
def test_the_headline_leaves_out_the_audio_that_was_trained_on(
    model, tone_corpus, unseen, tmp_path, request
):
    flag = "checkpoint_dir" if model == "tone_checkpoint" else "export_dir"
    files = {f"{kind}_file": tmp_path / kind for kind in ("report", "test_output", "html")}
    moved = shutil.copytree(tone_corpus.parent, tmp_path / "moved") / tone_corpus.name
    settings = {flag: request.getfixturevalue(model), "test_files": [moved, unseen]}
    evaluation = evaluate(EvaluateConfig(**settings, **files))
    report = json.loads(files["report_file"].read_text())
    rows = list(csv.DictReader(files["test_output_file"].open()))
    assert [row["trained_on"] for row in rows] == ["True"] * 64 + ["False"] * 2
    assert (report["trained_on"], report["in_language_model"], report["left_out"]) == (64, 0, 1)
    every, rest = (
        jiwer.wer(*([row[key] for row in some] for key in ("reference", "hypothesis")))
        for some in (rows, rows[64:])
    )
    assert (report["wer"], report["held_out"]["wer"]) == pytest.approx((every, rest))
    assert every < rest
    headline = [line.split()[:2] for line in summary_text(evaluation, 0).splitlines()]
    assert ["WER", f"{rest:.2%}"] in headline
    assert f"<dt>WER</dt><dd><b>{rest:.2%}</b>" in files["html_file"].read_text()


def test_with_no_row_left_the_headline_gives_no_rate(tone_corpus, onnx_export, tmp_path):
    report = tmp_path / "report.json"
    config = EvaluateConfig(export_dir=onnx_export, test_files=tone_corpus, report_file=report)
    text = summary_text(evaluate(config), 0)
    assert "none  is left" in text and "\nWER " not in text
    assert json.loads(report.read_text())["held_out"] is None


def test_an_export_without_its_record_says_that_it_does_not_know(
    tone_corpus, onnx_export, tmp_path
):
    export = shutil.copytree(onnx_export, tmp_path / "export")
    next(export.rglob("trained_on.npz")).unlink()
    assert evaluate(EvaluateConfig(export_dir=export, test_files=tone_corpus)).trained_on is None


def test_sentences_of_the_language_model_are_counted_and_not_tuned_on(
    tone_checkpoint, unseen, tmp_path, capsys
):
    text, lm = tmp_path / "text.txt", tmp_path / "lm.arpa"
    text.write_text("Bead, cede: BEAD.\ncab dab\n")
    assert build_lm.COMMAND.run([f"--files={text}", f"--lm_path={lm}"]) == 0
    config = EvaluateConfig(checkpoint_dir=tone_checkpoint, test_files=unseen, lm_path=lm)
    evaluation = evaluate(config)
    assert (evaluation.trained_on, evaluation.in_language_model) == (0, 1)
    assert [result.utterance.text for result in evaluation.held_out.results] == [f"{NEW[0]} cab"]
    flags = [f"--checkpoint_dir={tone_checkpoint}", f"--dev_files={unseen}", f"--lm_path={lm}"]
    assert tune_lm.COMMAND.run(flags) == 0
    flagfile = capsys.readouterr().out
    assert "language model was built from 1" in flagfile and "on 1 utterances" in flagfile


def test_the_record_of_many_sentences_is_exact_and_another_tools_model_has_none(tmp_path):
    sentences = tones.sentences(40_000, seed=1)
    text, lm = tmp_path / "text.txt", tmp_path / "lm.arpa"
    text.write_text("\n".join(sentences[:20_000]))
    assert build_lm.COMMAND.run([f"--files={text}", f"--lm_path={lm}"]) == 0
    known = {sentence.replace(" ", "") for sentence in sentences[:20_000]}
    assert built_from(lm, sentences) == [each.replace(" ", "") in known for each in sentences]
    lm.write_text(lm.read_text()[lm.read_text().index("\\data") :])
    assert built_from(lm, sentences[:2]) == [None, None]
