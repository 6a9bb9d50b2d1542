import csv
import json
import os
import shutil
from types import SimpleNamespace

import jiwer
import numpy as np
import pytest
import soundfile

from deepspeech_tf.acoustic import Export
from deepspeech_tf.cli import check
from deepspeech_tf.cli.segment import COMMAND
from deepspeech_tf.data.utterance import Utterance
from deepspeech_tf.segmenting import journal
from deepspeech_tf.segmenting.reading import TextSpan
from deepspeech_tf.segmenting.recordings import Segmented
from deepspeech_tf.segmenting.results import write_results
from deepspeech_tf.segmenting.settings import SegmentConfig
from deepspeech_tf.speech import pyannote
from tests.decoding.cases import arpa_from
from tests.support import non_speech
from tests.support.tones import RATE, WORDS, synthesize

PAUSE = 0.5


def long_sentences(count, seed=0):
    random = np.random.default_rng(seed)
    return [" ".join(random.choice(WORDS, random.integers(5, 9))) for _ in range(count)]


def recording(texts):
    """The samples, and when each sentence starts and ends."""
    clips = [np.pad(synthesize(text, n), (0, int(PAUSE * RATE))) for n, text in enumerate(texts)]
    edges = np.cumsum([0, *map(len, clips)]) / RATE
    return np.concatenate(clips), np.column_stack([edges[:-1] + 0.1, edges[1:] - PAUSE - 0.1])


def write_manifest(path, *rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


@pytest.fixture
def segment(fake_export, tmp_path, capsys, monkeypatch):
    """Runs the command, and counts the clips that the model is given."""
    load, clips = Export.load, []

    def counting_model(export, *args, **options):
        model = load(export, *args, **options)
        return SimpleNamespace(
            log_probs=lambda batch: clips.extend(batch) or model.log_probs(batch)
        )

    monkeypatch.setattr(Export, "load", counting_model)

    def run(files, *flags):
        clips.clear()
        output = tmp_path / "out/rows.jsonl"
        fixed = [f"--export_dir={fake_export}", f"--output_file={output}", "--nospeech_only"]
        status = COMMAND.run([*fixed, f"--files={files}", *flags])
        result = SimpleNamespace(status=status, err=capsys.readouterr().err, clips=len(clips))
        if output.exists():
            result.rows = [json.loads(line) for line in output.read_text().splitlines()]
            result.text = " ".join(row["text"] for row in result.rows)
            with open(output.with_name("rows.dropped.csv"), newline="") as file:
                result.dropped = list(csv.DictReader(file))
        return result

    return run


def assert_rows_hold_their_sentences(rows, texts, times, offset=0):
    for row in rows:
        start, end = row["offset"] - offset, row["offset"] - offset + row["duration"]
        inside = [text for text, (a, b) in zip(texts, times, strict=True) if a < end and b > start]
        assert row["text"] == " ".join(inside)
        assert not any(a + 0.02 < edge < b - 0.02 for a, b in times for edge in (start, end))


def test_a_loose_transcript_keeps_what_was_said_and_lists_the_rest(segment, tmp_path):
    texts, heading = long_sentences(24), "Dec dec dec dec dec dec dec"
    samples, times = recording(texts)
    soundfile.write(tmp_path / "talk.wav", samples, RATE)
    with_digits = "1984 " + texts[16].partition(" ")[2]
    lines = [*texts[2:8], heading, *texts[8:12], *texts[13:16], with_digits, *texts[17:]]
    (tmp_path / "talk.txt").write_text(".\n".join(lines))
    result = segment(tmp_path / "talk.wav", "--max_duration=7")
    assert result.status == 0
    assert result.text == " ".join(texts[2:12] + texts[13:16] + texts[17:])
    assert_rows_hold_their_sentences(result.rows, texts, times)
    assert all(row["duration"] <= 7 and row["score"] > 0.8 for row in result.rows)
    assert [(row["reason"], row["written"]) for row in result.dropped] == [
        *[("not in the transcript", ""), ("not spoken", heading.lower())],
        *[("not in the transcript", ""), ("symbols that the model lacks", with_digits)],
    ]
    assert result.dropped[2]["heard"] == texts[12]
    assert "0.95-0.98" in result.err and "Kept 0.0" in result.err and "Dropped 0.0" in result.err
    assert check.COMMAND.run([f"--files={tmp_path}/out", "--max_rejected_share=0"]) == 0


def test_a_span_keeps_its_speaker_and_channel_and_is_timed_from_the_recordings_start(
    segment, tmp_path
):
    texts = long_sentences(4, seed=1)
    samples, times = recording(texts)
    both = np.column_stack([samples[::-1], samples])
    soundfile.write(tmp_path / "call.wav", np.pad(both, [(3 * RATE, 0), (0, 0)]), RATE)
    row = {"audio_filepath": "call.wav", "offset": 3, "speaker": "Abebe", "channel": 1}
    result = segment(write_manifest(tmp_path / "calls.jsonl", row | {"text": " ".join(texts)}, row))
    assert result.text == " ".join(texts * 2) and "model-labelled" in result.err
    assert_rows_hold_their_sentences(result.rows, texts, times, offset=3)
    assert {(row["speaker"], row["channel"]) for row in result.rows} == {("Abebe", 1)}


def test_files_and_folders_without_text_get_the_models_and_a_bad_file_harms_no_other(
    segment, tmp_path
):
    texts = long_sentences(6, seed=2)
    (tmp_path / "tapes").mkdir()
    (tmp_path / "tapes/a.wav").write_bytes(b"not audio")
    soundfile.write(tmp_path / "tapes/b.wav", recording(texts[:4])[0], RATE)
    soundfile.write(tmp_path / "tapes/c.wav", np.zeros(RATE), RATE)
    soundfile.write(tmp_path / "tapes/d.wav", np.zeros(0), RATE)
    soundfile.write(tmp_path / "e.flac", recording(texts[4:])[0], RATE)
    files = f"{tmp_path}/tapes,{tmp_path}/e.flac"
    result = segment(files)
    assert result.status == 1 and "a.wav" in result.err and "a.wav" in result.dropped[0]["reason"]
    assert jiwer.cer(" ".join(texts), result.text) < 0.05
    again = segment(files, "--min_score=1")
    assert (again.rows, again.clips) == ([row for row in result.rows if row["score"] == 1], 0)
    low = [row["heard"] for row in again.dropped if row["reason"] == "low score"]
    assert low and low == [row["text"] for row in result.rows if row["score"] < 1]


def test_the_language_model_chooses_the_text(segment, tmp_path):
    texts, found = ["bad cab bed", "bad dab bed"], []
    (folder := tmp_path / "in").mkdir()
    # From one tone to the other, so that the model is in doubt somewhere on the way.
    for number, share in enumerate(np.geomspace(0.003, 1, 12)):
        mix = share * synthesize(texts[0]) + synthesize(texts[1])
        soundfile.write(folder / f"{number}.wav", mix / (1 + share), RATE)
    for text in texts:
        lm = arpa_from(tmp_path, [text] * 5)
        found.append(
            segment(folder, f"--lm_path={lm}", "--lm_alpha=3", "--min_score=0").text.count("cab")
        )
    assert found[0] > found[1]


@pytest.mark.parametrize(
    ("text", "scores", "kept"),
    [
        ("written", [0.99, 0.97, 0.95, 0.7, 0.5], 4),
        ("written", [0.5, 0.45, 0.4, 0.35, 0.25], 4),
        ("written", [0.1], 0),
        ("", [0.99, 0.97, 0.95, 0.7, 0.5], 3),
    ],
)
def test_the_default_limit_suits_strong_and_weak_models(text, scores, kept, tmp_path):
    spans = [TextSpan(n, n + 1, "ab", score=score) for n, score in enumerate(scores)]
    config = SegmentConfig(export_dir="x", files="x", output_file=tmp_path / "rows.jsonl")
    write_results({Utterance("a.wav", text, "a.txt", 1): Segmented(9, spans)}, {}, config)
    lines = (tmp_path / "rows.jsonl").read_text().splitlines()
    assert [json.loads(line)["score"] for line in lines] == scores[:kept]
    assert {json.loads(line).get("labelled_by") for line in lines} <= {None if text else "model"}


@pytest.mark.slow
def test_music_gives_no_rows(segment, tmp_path, monkeypatch, pyannote_file):
    monkeypatch.setattr(pyannote, "fetch", lambda: pyannote_file)
    soundfile.write(tmp_path / "a.wav", non_speech.synthesize("flute", 8), RATE)
    assert segment(tmp_path / "a.wav", "--min_score=0").rows
    result = segment(tmp_path / "a.wav", "--min_score=0", "--speech_only")
    assert result.status == 0 and not result.rows
    assert {row["reason"] for row in result.dropped} == {"music or noise"}


def test_audio_with_no_transcript_needs_pyannote_or_a_flag(segment, tmp_path):
    soundfile.write(tmp_path / "a.wav", recording(texts := long_sentences(2))[0], RATE)
    result = segment(tmp_path / "a.wav", "--speech_only")
    assert result.status == 1 and "give --nospeech_only" in result.err
    assert "drop" in segment(tmp_path / "a.wav", "--speech_detector=pyannote").err
    (tmp_path / "a.txt").write_text(" ".join(texts))
    assert segment(tmp_path / "a.wav", "--speech_only").text == " ".join(texts)


def test_speech_with_no_pause_in_reach_is_dropped(segment, tmp_path):
    texts = ["bed dab", "bad cab " * 3 + "ace"] * 9
    soundfile.write(tmp_path / "a.wav", recording(texts)[0], RATE)
    result = segment(tmp_path / "a.wav", "--max_duration=2")
    assert [row["text"] for row in result.rows] == ["bed dab"] * 9
    assert [row["reason"] for row in result.dropped] == ["no pause to cut at"] * 9


def test_a_stopped_job_goes_on_inside_its_recording(segment, tmp_path, monkeypatch):
    for seed, name in enumerate("ab"):
        soundfile.write(tmp_path / f"{name}.wav", recording(long_sentences(14, seed))[0], RATE)
    files = f"{tmp_path}/a.wav,{tmp_path}/b.wav"
    whole = segment(files)
    shutil.rmtree(tmp_path / "out")
    put, allowed = journal.thinned, iter(range(whole.clips - 4))

    def put_until_stopped(*arguments):
        if next(allowed, None) is None:
            raise KeyboardInterrupt
        return put(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(journal, "thinned", put_until_stopped)
        assert segment(files).status == 130 and not (tmp_path / "out/rows.jsonl").exists()
    resumed = segment(files)
    assert resumed.clips == 4 and "1 of 2 recordings were done" in resumed.err
    for row, expected in zip(resumed.rows, whole.rows, strict=True):
        assert row == pytest.approx(expected, abs=2e-4)


def test_nothing_stale_is_reused(segment, fake_export, tmp_path):
    export = shutil.copytree(fake_export, tmp_path / "export")
    (tmp_path / "in").mkdir()
    soundfile.write(tmp_path / "in/a.wav", synthesize("bad cab"), RATE)
    flags = [tmp_path / "in", f"--export_dir={export}"]
    assert [segment(*flags).clips for _ in range(2)] == [1, 0]
    soundfile.write(tmp_path / "in/a.wav", synthesize("bed dab"), RATE)
    assert segment(*flags).text == "bed dab"
    (tmp_path / "in/a.txt").write_text("bed cab")
    assert segment(*flags).text == "bed cab"
    os.utime(next(export.rglob("saved_model.pb")), (1, 1))
    assert segment(*flags).clips == segment(*flags, "--max_duration=9").clips == 1


def test_an_output_that_would_hide_the_recordings_is_refused_at_once(segment, tmp_path):
    soundfile.write(tmp_path / "a.wav", synthesize("bad cab"), RATE)
    result = segment(tmp_path)
    assert result.status == 1 and "outside that folder" in result.err
    assert not (tmp_path / "out").exists()


def test_a_score_in_percent_is_refused(segment, tmp_path):
    soundfile.write(tmp_path / "a.wav", synthesize("bad cab"), RATE)
    result = segment(tmp_path / "a.wav", "--min_score=80")
    assert result.status and "--min_score" in result.err and not (tmp_path / "out").exists()


def test_no_recording_in_a_folder_is_left_out_in_silence(segment, tmp_path):
    (tmp_path / "in/training day").mkdir(parents=True)
    for name in ("a.wav", "training day/b.wav"):
        soundfile.write(tmp_path / "in" / name, synthesize("bad cab"), RATE)
    (tmp_path / "in/a.txt").write_text("bad cab")
    assert "training day/b.wav. " in segment(tmp_path / "in").err
    both = segment(f"{tmp_path}/in/a.wav,{tmp_path}/in/training day")
    assert both.text == "bad cab bad cab" and "leaves out" not in both.err
