import base64
import csv
import io
import json
from html.parser import HTMLParser

import numpy as np
import pytest
import soundfile

from deepspeech_tf.data.utterance import Utterance
from deepspeech_tf.evaluation.reports import html_page, json_report, write_utterance_csv
from deepspeech_tf.evaluation.results import Confusion, Evaluation, UtteranceResult
from deepspeech_tf.evaluation.settings import EvaluateConfig
from deepspeech_tf.evaluation.summary import summary_text

CONFIG = EvaluateConfig(checkpoint_dir="model", test_files="test.csv")


def result(reference, hypothesis, audio="/ann/clip.wav", loss=1.0, duration=1.5, **more):
    utterance = Utterance(str(audio), reference, "test.csv", 2, duration=duration, **more)
    return UtteranceResult.compare(utterance, hypothesis, loss)


def evaluation(*results):
    return Evaluation(step=7, skipped=0, results=results)


SAMPLE = evaluation(
    result("one two three four", "one two three four", loss=0.5),
    result("go to b", "go two p now", speaker="bo", duration=5, loss=2.5),
    result("b a", "p", duration=0.4, loss=None),
)


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def test_the_report_has_totals_breakdowns_confusions_and_the_worst():
    report = json_report(SAMPLE, CONFIG)
    assert (report["wer"], report["utterances"], report["words"]) == (5 / 9, 3, 9)
    assert [report[kind] for kind in ("substitutions", "insertions", "deletions")] == [3, 1, 1]
    assert report["loss"] == 1.5
    assert [(g["speaker"], g["wer"]) for g in report["by_speaker"]] == [("bo", 1), ("ann", 2 / 6)]
    assert [(g["duration"], g["words"]) for g in report["by_duration"]] == [
        ("under 1 s", 2),
        ("1 to 2 s", 4),
        ("4 to 8 s", 3),
    ]
    assert [row["reference"] for row in report["worst"]] == ["b a", "go to b"]


def test_confusions_are_counted_over_utterances():
    found = evaluation(result("a b", "a"), result("m x", "n x"), result("x m", "x n")).confusions
    assert found == [Confusion("m", "n", 2), Confusion("b", "", 1)]


def test_the_interval_is_that_of_resampling_utterances():
    rng = np.random.default_rng(0)
    lengths = rng.integers(1, 12, 150)
    errors = rng.binomial(lengths, rng.beta(0.5, 3, 150))
    results = [result("a " * n, "a " * (n - k)) for n, k in zip(lengths, errors, strict=True)]
    drawn = rng.integers(0, 150, (5000, 150))
    expected = np.percentile(errors[drawn].sum(1) / lengths[drawn].sum(1), [2.5, 97.5])
    assert evaluation(*results).wer_interval == pytest.approx(expected, abs=0.004)


def test_a_set_with_no_words_and_no_loss_still_gives_every_report():
    empty = evaluation(result("", "uh", loss=None))
    report = json.loads(json.dumps(json_report(empty, CONFIG), allow_nan=False))
    assert (report["wer"], report["wer_interval"], report["loss"]) == (1, [1, 1], None)
    assert "1 inserted" in summary_text(empty, 10)
    assert "uh" in Page(html_page(empty, CONFIG, 16000)).text


def test_the_csv_has_a_row_for_each_utterance_and_no_formulas(tmp_path):
    write_utterance_csv(tmp_path / "out.csv", evaluation(result("=1+1", 'a,"b', speaker="@x")))
    (row,) = csv.DictReader((tmp_path / "out.csv").read_text().splitlines())
    assert (row["reference"], row["hypothesis"], row["speaker"]) == ("'=1+1", 'a,"b', "'@x")


def test_file_names_cannot_steer_the_terminal():
    text = summary_text(evaluation(result("a", "b", audio="/x/\x1b[2J\udcff.wav")), 10)
    assert r"/x/\x1b[2J\udcff.wav" in text


def test_markup_in_transcripts_and_names_stays_text():
    markup = "<script>x()</script><img/src=\"'>"
    config = EvaluateConfig(checkpoint_dir=markup, test_files=markup, hot_words=f"{markup}:1")
    hostile = evaluation(
        result(f"{markup} a", f"{markup} {markup}", audio=markup, speaker=markup), result("a", "a")
    )
    page = Page(html_page(hostile, config, 16000))
    assert not {"script", "img"} & {tag for tag, _ in page.tags}
    assert page.text.count(markup) >= 8


def test_the_page_aligns_words_and_holds_the_span_of_audio_that_was_scored(tmp_path):
    samples = np.linspace(-0.9, 0.9, 8000 * 40)
    soundfile.write(tmp_path / "a.flac", samples, 8000)
    wrong = evaluation(
        result("a b c d", "x b d e", tmp_path / "a.flac", offset=2.0, duration=0.5),
        result("a b", "a x", tmp_path / "a.flac", duration=40.0),
    )
    page = Page(html_page(wrong, CONFIG, 8000))
    sources = [at.get("src") or at["href"] for _, at in page.tags if {"src", "href"} & set(at)]
    assert all(source.startswith("data:audio/wav;base64,") for source in sources)
    span, long = (soundfile.read(io.BytesIO(base64.b64decode(s[22:])))[0] for s in sources)
    np.testing.assert_allclose(span, samples[16000:20000], atol=1e-4)
    assert len(long) == 30 * 8000

    page = Page(html_page(evaluation(result("a b c d e", "x b d e f")), CONFIG, 8000))
    kinds = [at["class"].split()[1] for _, at in page.tags if "pair" in at.get("class", "")]
    assert kinds[-6:] == ["substituted", "right", "deleted", "right", "right", "inserted"]


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("speaker", ["bob;=4+4;", 'bob;"=4+4"', "bob\t@x", "bob\n -4", " +4"])
def test_no_cell_is_a_formula_wherever_a_spreadsheet_splits(tmp_path, speaker, separator):
    write_utterance_csv(tmp_path / "out.csv", evaluation(result("a", "b", speaker=speaker)))
    with open(tmp_path / "out.csv", newline="") as file:
        cells = [cell for row in csv.reader(file, delimiter=separator) for cell in row]
        file.seek(0)
        (row,) = csv.DictReader(file)
    assert not [cell for cell in cells if cell.lstrip().startswith(tuple("=+-@"))]
    assert (row["speaker"].replace("'", ""), row["wer"], row["offset"]) == (speaker, "1.0", "")
