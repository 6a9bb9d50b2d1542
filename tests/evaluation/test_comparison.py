import csv
import random

import jiwer
import numpy as np
import pytest

from deepspeech_tf.data.utterance import Utterance
from deepspeech_tf.errors import UserError
from deepspeech_tf.evaluation.evaluate import read_other_run
from deepspeech_tf.evaluation.reports import html_page, write_utterance_csv
from deepspeech_tf.evaluation.results import Comparison, Confusion, Evaluation, UtteranceResult
from deepspeech_tf.evaluation.settings import EvaluateConfig
from deepspeech_tf.evaluation.summary import summary_text
from deepspeech_tf.text.settings import TextConfig


def result(reference, hypothesis, audio="/a/clip.wav", offset=None):
    return UtteranceResult.compare(Utterance(audio, reference, "m", 1, offset), hypothesis, None)


def compared(texts):
    pairs = tuple((result(said, this), result(said, other)) for said, this, other in texts)
    return Evaluation(1, 0, tuple(this for this, _ in pairs), Comparison(pairs))


def garbled(rng, text, share):
    return " ".join("xy" if rng.random() < share else word for word in text.split())


def test_a_small_steady_gain_is_told_from_chance_where_the_two_intervals_overlap():
    rng, texts = random.Random(0), []
    for _ in range(300):
        said = " ".join(rng.choices(["ab", "cde", "f"], k=rng.randint(3, 12)))
        this = garbled(rng, said, rng.random())
        texts.append((said, this, garbled(rng, this, 0.02)))
    evaluation, (said, this, other) = compared(texts), map(list, zip(*texts, strict=True))
    comparison = evaluation.comparison
    assert evaluation.wer_interval[1] > comparison.wer.other

    draws = np.random.default_rng(1).integers(300, size=(4000, 300))
    for rate, own_interval, measure, size in (
        (comparison.wer, evaluation.wer_interval, jiwer.wer, lambda text: len(text.split())),
        (comparison.cer, evaluation.cer_interval, jiwer.cer, len),
    ):
        assert rate.difference == pytest.approx(measure(said, this) - measure(said, other))
        lengths = np.array(list(map(size, said)))
        ours, theirs = (lengths * list(map(measure, said, heard)) for heard in (this, other))
        for found, errors in ((rate.interval, ours - theirs), (own_interval, ours)):
            low, high = np.percentile(errors[draws].sum(1) / lengths[draws].sum(1), [2.5, 97.5])
            assert found == pytest.approx((low, high), abs=0.05 * (high - low))
    assert summary_text(evaluation, 0).count(": better") == 2
    swapped = compared([(said, other, this) for said, this, other in texts])
    assert summary_text(swapped, 0).count(": worse") == 2


def test_the_largest_changes_either_way_come_first_and_stay_text():
    evaluation = compared(
        [("a b", "a b", "a x"), ("c d e", "<b>", "c d e"), ("f", "g", "h"), ("i j", "i j", "")]
    )
    changed = [this.utterance.text for this, _ in evaluation.comparison.changed]
    assert changed == ["c d e", "i j", "a b"]
    assert summary_text(evaluation, 1).count("within chance") == 2
    page = html_page(evaluation, EvaluateConfig(checkpoint_dir="m", test_files="t"), 16000)
    assert 'this run: <b dir="ltr">&lt;b&gt;</b>' in page


def test_characters_are_confused_visibly():
    results = result("ሠላም ነው ሠው", "ሰላምነው ሰው"), result("ẹ́", "ẹ")
    evaluation = Evaluation(1, 0, results)
    assert evaluation.character_confusions[0] == Confusion("ሠ", "ሰ", 2)
    text = summary_text(evaluation, 5)
    assert "(space) -> (nothing)" in text and "(combining acute accent) -> (nothing)" in text


@pytest.mark.parametrize("delimiter", [None, ";", "\t"])
def test_rows_are_matched_after_a_move_a_shuffle_and_a_spreadsheet(tmp_path, caplog, delimiter):
    rows = [("yes", "s1/a.wav", None), ("yes", "s2/a.wav", None), ("+1", "b.wav", 0.5)]
    rows += [("+1", "b.wav", 2.25), ("no", "c.wav", None)]
    heard = ["", "yes yes", "=1", "+1"]
    old = [result(r[0], h, f"/old/{r[1]}", r[2]) for r, h in zip(rows, heard, strict=False)]
    write_utterance_csv(path := tmp_path / "old.csv", Evaluation(1, 0, tuple(reversed(old))))
    if delimiter:
        cells = list(csv.reader(path.read_text().replace("2.25", "2,25").splitlines()))
        with path.open("w", encoding="utf-8-sig", newline="") as file:
            csv.writer(file, delimiter=delimiter).writerows([["Last week"], *cells, []])
    new = [result(said, "", f"/new/{audio}", offset).utterance for said, audio, offset in rows]
    assert read_other_run(path, new, TextConfig(kept_punctuation="'")) == dict(enumerate(heard))
    assert "lacks 1 of the 5" in caplog.text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"wer": 0.5}', "has no columns audio, reference and hypothesis"),
        ("audio,reference,hypothesis\nclip.wav,other words,x", "none of these utterances"),
        ('audio,reference,hypothesis\nclip.wav,"yes,x', "old.csv:2: a quotation mark"),
    ],
)
def test_a_wrong_file_is_explained(tmp_path, content, message):
    (tmp_path / "old.csv").write_text(content)
    with pytest.raises(UserError, match=message):
        read_other_run(tmp_path / "old.csv", [result("yes", "").utterance], TextConfig())
