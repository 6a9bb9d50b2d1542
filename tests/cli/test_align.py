import json

import numpy as np
import pytest
import soundfile

from deepspeech_tf.cli.align import COMMAND
from deepspeech_tf.data.corpus import read_corpus
from deepspeech_tf.data.settings import ReadingConfig
from tests.support.tones import RATE, sentences, synthesize


@pytest.fixture
def align(fake_export, tmp_path, capsys):
    """Align rows of (samples, text, other keys), and give the status, the lines and stderr."""

    def run(rows):
        with open(tmp_path / "corpus.jsonl", "w") as manifest:
            for number, (samples, text, keys) in enumerate(rows):
                if samples is not None:
                    soundfile.write(tmp_path / f"{number}.wav", samples, RATE)
                row = {"audio_filepath": f"{number}.wav", "text": text, **keys}
                print(json.dumps(row), file=manifest)
        output = tmp_path / "aligned.jsonl"
        flags = [f"--export_dir={fake_export}", f"--files={manifest.name}"]
        status = COMMAND.run([*flags, f"--output_file={output}"])
        lines = [json.loads(line) for line in output.read_text().splitlines()]
        return status, lines, capsys.readouterr().err

    return run


def test_planted_transcripts_score_worst(align):
    texts = sentences(40, seed=2)
    given = list(texts)
    given[3], given[17], given[30] = "e " + texts[3], texts[17][:-1] + "c", ""
    status, lines, err = align([(synthesize(a), b, {}) for a, b in zip(texts, given, strict=True)])
    assert status == 0
    assert [line["text"] for line in lines] == given
    assert set(np.argsort([line["score"] for line in lines])[:3]) == {3, 17, 30}
    assert "corpus.jsonl:18:" in err


def test_a_span_is_normalised_timed_from_its_start_and_can_be_read_back(align, tmp_path):
    first, second = synthesize("ace"), synthesize("bad cab")
    span = {"offset": len(first) / RATE, "duration": len(second) / RATE}
    _, (line,), _ = align([(np.concatenate([first, second, first]), "Bad, CAB!", span)])
    assert line["score"] == 0
    assert [word["word"] for word in line["words"]] == ["bad", "cab"]
    assert [word["start"] for word in line["words"]] == pytest.approx([0.1, 0.42], abs=0.08)
    (row,) = read_corpus([tmp_path / "aligned.jsonl"], ReadingConfig())
    assert (row.text, row.offset, row.duration) == ("bad cab", span["offset"], span["duration"])


def test_a_long_recording_is_aligned_across_its_pauses(align):
    texts = sentences(30, seed=4)
    clips = [np.pad(synthesize(text), (0, RATE)) for text in texts]
    _, (line,), _ = align([(np.concatenate(clips), " ".join(texts), {})])
    first_words = np.cumsum([0, *(len(text.split()) for text in texts)])[:-1]
    starts = np.cumsum([0, *map(len, clips)])[:-1] / RATE + 0.1
    assert line["score"] > -0.02
    assert [line["words"][i]["start"] for i in first_words] == pytest.approx(starts, abs=0.1)


def test_rows_that_cannot_be_aligned_keep_their_place(align):
    clip = synthesize("ab")
    rows = [(None, "ab"), (clip, "xyz"), (clip, "ab " * 50), (clip, None), (clip * 0, "ab")]
    status, lines, err = align([(*row, {}) for row in [*rows, (clip, "ab")]])
    assert status == 1 and "4 could not be aligned" in err
    assert [line["line"] for line in lines] == [1, 2, 3, 4, 5, 6]
    assert all(line["score"] is None and line["error"] for line in lines[:4])
    assert lines[4]["score"] < -5 and lines[5]["score"] == 0


def test_the_output_may_not_be_the_corpus(tmp_path, capsys):
    corpus, row = tmp_path / "corpus.jsonl", '{"audio_filepath": "a.wav", "text": "ab"}\n'
    corpus.write_text(row)
    assert COMMAND.run(["--export_dir=none", f"--files={corpus}", f"--output_file={corpus}"]) == 1
    assert "would overwrite --files" in capsys.readouterr().err and corpus.read_text() == row
