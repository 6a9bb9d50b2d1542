import csv
import json
import shutil

import jiwer
import pytest

import deepspeech_tf
from deepspeech_tf.acoustic import AcousticModel
from deepspeech_tf.cli import build_lm, evaluate, tune_lm
from deepspeech_tf.decoding.decoder import Decoder
from tests.support import tones

SPOKEN = ["bad cab", "ace", "dec bed e", "cab", "ab", "bed", "dab"]
WRITTEN = ["Bad, CAB!", "ace", "dec dab e", "cab zoo", "ab " * 40, "", "dab"]


def rewrite(manifest, texts):
    header, *rows = csv.reader(manifest.read_text().splitlines())
    with manifest.open("w", newline="") as file:
        csv.writer(file).writerows([header, *zip((row[0] for row in rows), texts, strict=True)])


def test_every_readable_utterance_counts_in_every_report(tone_checkpoint, tmp_path, capsys):
    manifest = tones.write_corpus(tmp_path, SPOKEN, "test", seed=9)
    rewrite(manifest, WRITTEN)
    (tmp_path / "test-006.wav").write_bytes(b"not audio")
    flags = [f"--checkpoint_dir={tone_checkpoint}", f"--test_files={manifest}", "--batch_size=4"]
    flags += [
        f"--{name}={tmp_path / name}" for name in ("report_file", "test_output_file", "html_file")
    ]
    assert evaluate.COMMAND.run(flags) == 0

    rows = list(csv.DictReader((tmp_path / "test_output_file").read_text().splitlines()))
    references = ["bad cab", *(text.strip() for text in WRITTEN[1:6])]
    assert [row["reference"] for row in rows] == references
    assert [row["hypothesis"] for row in rows] == SPOKEN[:6]
    assert [row["loss"] == "" for row in rows] == [False, False, False, True, True, False]
    assert float(rows[2]["loss"]) > 3 * float(rows[1]["loss"])

    report = json.loads((tmp_path / "report_file").read_text())
    assert report["wer"] == pytest.approx(jiwer.wer(references, SPOKEN[:6]))
    assert report["cer"] == pytest.approx(jiwer.cer(references, SPOKEN[:6]))
    assert (report["utterances"], report["skipped"], report["words"]) == (6, 1, 48)
    assert (tmp_path / "html_file").read_text().count("<audio") == 4
    output = capsys.readouterr()
    assert f"{report['wer']:.2%}" in output.out
    assert "test-006.wav" in output.err

    saved = tmp_path / "test_output_file"
    other = tmp_path / "other.csv"
    other.write_text(saved.read_text().replace('"ace","ace"', '"ace","a c"'))
    assert evaluate.COMMAND.run([*flags, f"--compare_with={other}"]) == 0
    comparison = json.loads((tmp_path / "report_file").read_text())["comparison"]
    assert comparison["wer"]["difference"] == pytest.approx(-2 / 48)
    assert [row["other_hypothesis"] for row in comparison["changed"]] == ["a c"]


def test_a_tuned_language_model_mends_what_greedy_decoding_gets_wrong(
    tone_checkpoint, tone_corpus, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    dev = tones.write_corpus(tmp_path, ["bad cabb", "ace ded", "dec"], "dev", seed=5)
    rewrite(dev, ["bad cab", "ace bed", "dec"])
    model = f"--checkpoint_dir={tone_checkpoint}"
    assert build_lm.COMMAND.run([model, f"--files={tone_corpus}", "--lm_path=lm.arpa"]) == 0

    runs, score = [], AcousticModel.over_rows
    monkeypatch.setattr(AcousticModel, "over_rows", lambda *a: runs.append(1) or score(*a))
    flags = ["--dev_files=dev.csv", "--lm_path=lm.arpa", "--output_file=lm.flags"]
    assert tune_lm.COMMAND.run([model, *flags, "--hot_words=abba:1"]) == 0
    assert len(runs) == 1
    flagfile = capsys.readouterr().out
    assert flagfile == (tmp_path / "lm.flags").read_text()

    monkeypatch.chdir(tone_checkpoint)  # The flagfile works from any folder.
    config, _ = evaluate.COMMAND.parse(
        [model, f"--test_files={dev}", f"--flagfile={tmp_path}/lm.flags"]
    )
    assert config.hot_words == ("abba:1",)
    result = deepspeech_tf.evaluate(config)
    assert result.wer < 0.4
    assert f"Dev WER {result.wer:.2%} with these flags, 40.00% with greedy" in flagfile
    assert f"Dev CER {result.cer:.2%} with these flags" in flagfile


@pytest.mark.parametrize(("rate", "other"), [("wer", "cer"), ("cer", "wer")])
def test_tuning_minimises_the_chosen_rate_and_warns_of_the_other(
    tone_checkpoint, tone_corpus, tmp_path, monkeypatch, capsys, rate, other
):
    dev = tones.write_corpus(tmp_path, ["ace"], "dev")
    rewrite(dev, ["aaaa bbbb cccc dddd"])
    model = [f"--checkpoint_dir={tone_checkpoint}", f"--lm_path={tmp_path}/lm.arpa"]
    build_lm.COMMAND.run([*model, f"--files={tone_corpus}"])
    # A light language model gets more letters right, and a heavy one more words.
    readings = ["aaaa bbbb cxxc dxxd", "aaax bbbx cccx dddd", "aaaa bbbb cccc xxxxxxx"]
    monkeypatch.setattr(Decoder, "best_text", lambda self, _: readings[getattr(self, "pick", 0)])
    monkeypatch.setattr(
        Decoder,
        "with_weights",
        lambda self, alpha, _: setattr(self, "pick", 1 + (alpha > 1)) or self,
    )
    monkeypatch.setattr("deepspeech_tf.evaluation.tune_lm.search_weights", best_of_two)
    assert tune_lm.COMMAND.run([*model, f"--dev_files={dev}", f"--tune_for={rate}"]) == 0
    output = capsys.readouterr()
    assert f"--lm_alpha={2 if rate == 'wer' else 0}\n" in output.out
    assert f"use --tune_for={other}" in output.err


def best_of_two(count_errors, betas):
    return min([(0, 0), (2, 0)], key=lambda weights: count_errors(*weights))


def test_tuning_takes_a_sample_of_a_large_dev_set(tone_checkpoint, tone_corpus, tmp_path, capsys):
    model = [f"--checkpoint_dir={tone_checkpoint}", f"--lm_path={tmp_path}/lm.arpa"]
    build_lm.COMMAND.run([*model, f"--files={tone_corpus}"])
    assert (
        tune_lm.COMMAND.run([*model, f"--dev_files={tone_corpus}", "--max_dev_minutes=1e-3"]) == 0
    )
    assert "Using 1 of 64 utterances" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--lm_alpha=1", "no effect without --lm_path"),
        ("--lm_path=missing.arpa", "Cannot read --lm_path"),
        ("--hot_words=zoo:5", "cannot write 'o', 'z'"),
        ("--test_output_file=test.csv", "would overwrite --test_files"),
        ("--compare_with=a.csv --test_output_file=a.csv", "would overwrite --compare_with"),
        ("--report_file=.", "is a folder"),
        ("--html_file=test.csv/new/page.html", "cannot be made"),
        ("--checkpoint_dir=nowhere", "nowhere"),
        ("", "no utterance with readable audio"),
    ],
)
def test_faults_are_explained(
    tone_checkpoint, tone_corpus, tmp_path, monkeypatch, capsys, flag, message
):
    monkeypatch.chdir(tmp_path)
    shutil.copy(tone_corpus, "test.csv")  # Without its audio.
    shutil.copy(tone_corpus, "a.csv")
    flags = [f"--checkpoint_dir={tone_checkpoint}", "--test_files=test.csv", *flag.split()]
    assert evaluate.COMMAND.run(flags) == 1
    assert message in capsys.readouterr().err
