import base64
import io
import json
import os
import re
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile

from deepspeech_tf.acoustic import Export
from deepspeech_tf.cli import transcribe
from deepspeech_tf.cli.search import COMMAND
from deepspeech_tf.segmenting import search_index
from deepspeech_tf.storage.cache import cache_folder
from tests.support.live import talk
from tests.support.tones import RATE

PARTS = [1, "ab decade bad", 2, "cab decabe e", 40, "ace bed", 1]


@pytest.fixture
def search(fake_export, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(search_index, "_PIECE_FRAMES", 50)
    os.mkdir("tapes")
    soundfile.write("tapes/<b>.wav", talk(*PARTS), RATE)
    load, loads = Export.load, []
    monkeypatch.setattr(Export, "load", lambda *a, **k: loads.append(1) or load(*a, **k))

    def run(words, *flags, files="tapes"):
        loads.clear()
        given = f"--export_dir={fake_export}", f"--files={files}", f"--words={words}"
        status = COMMAND.run([*given, *flags])
        out, err = capsys.readouterr()
        hits = list(map(json.loads, out.splitlines()))
        return SimpleNamespace(status=status, hits=hits, err=err, ran_model=bool(loads))

    return run


def test_a_word_is_found_where_the_transcript_has_it_wrong(search):
    result = search("Decade,ace bed", "--min_score=0.01")
    scores = [hit["score"] for hit in result.hits]
    assert result.status == 0 and scores == sorted(scores, reverse=True) and scores[0] <= 1
    exact, near = [hit for hit in result.hits if hit["word"] == "Decade"][:2]
    assert exact["score"] > near["score"] and exact["audio"] == "tapes/<b>.wav"
    assert (exact["start"], exact["end"]) == pytest.approx((1.34, 1.8), abs=0.04)
    assert exact["context"].startswith("ab decade bad") and "cab decabe e" in near["context"]
    assert near["start"] == pytest.approx(len(talk(*PARTS[:3])) / RATE + 0.42, abs=0.04)
    phrase = next(hit for hit in result.hits if hit["word"] == "ace bed")
    assert phrase["start"] == pytest.approx(len(talk(*PARTS[:5])) / RATE + 0.1, abs=0.04)


def test_a_second_search_runs_no_model_until_something_changes(search):
    first, second = search("decade"), search("decade")
    assert first.ran_model and not second.ran_model and first.hits == second.hits
    max(cache_folder("frames").glob("*/*")).write_bytes(b"damaged")
    assert (third := search("decade")).ran_model and third.hits == first.hits
    soundfile.write("tapes/<b>.wav", talk(3, "decade"), RATE)
    assert [hit["start"] for hit in search("decade").hits] == pytest.approx([3.1], abs=0.04)


def test_a_cache_that_cannot_be_written_only_costs_time(search, tmp_path):
    (tmp_path / "cache").write_text("in the way")
    result = search("decade")
    assert result.status == 0 and result.hits and "as slow" in result.err


def test_bad_words_and_files_are_named_and_the_rest_are_done(search, tmp_path):
    (tmp_path / "tapes/broken.wav").write_bytes(b"RIFF nonsense")
    soundfile.write("tapes/silent.wav", np.zeros(RATE), RATE)
    result = search(f"dèz,decade,{'a' * 201}", files="tapes,gone.wav")
    assert result.status == 1 and {hit["word"] for hit in result.hits} == {"decade"}
    for cause in ("'dèz'", "'z'", "broken.wav", "gone.wav", "200 letters"):
        assert cause in result.err
    assert "would overwrite" in search("ab", "--output_file=tapes/silent.wav").err


def test_the_rows_of_a_manifest_are_timed_in_their_recording(search, tmp_path):
    row = {"audio_filepath": "tapes/<b>.wav", "offset": 44, "duration": 9, "text": "x"}
    (tmp_path / "rows.jsonl").write_text(json.dumps(row))
    [hit], whole = search("ace bed", files="rows.jsonl").hits, search("ace bed").hits[0]
    assert hit["start"] == pytest.approx(whole["start"], abs=0.04)


def test_the_page_plays_each_hit_and_keeps_names_as_text(search, tmp_path):
    hits = search("decade").hits
    assert search("decade", "--output_file=hits.html").status == 0
    page = (tmp_path / "hits.html").read_text()
    assert "&lt;b&gt;.wav" in page and "ab <mark>decade</mark> bad" in page
    clips = re.findall('src="data:audio/mpeg;base64,([^"]*)"', page)
    assert len(clips) == len(hits)
    samples, rate = soundfile.read(io.BytesIO(base64.b64decode(clips[0])))
    assert len(samples) / rate == pytest.approx(3.3, abs=0.2) and samples.std() > 0.01


def test_only_earlier_hits_are_replaced_among_the_recordings(search, tmp_path):
    (mine := tmp_path / "tapes/a.TextGrid").write_text("mine")
    assert search("ab", f"--output_file={mine}").status == 1 and mine.read_text() == "mine"
    for name in ["hits.html", "hits.jsonl"] * 2:
        assert search("decade", f"--output_file=tapes/{name}").status == 0


def test_a_recording_is_searched_once_however_it_is_named(search, fake_export):
    assert (
        transcribe.COMMAND.run([f"--export_dir={fake_export}", "--output_format=eaf", "tapes"]) == 0
    )
    result = search("decade", files="tapes,./tapes/<b>.wav,tapes/<b>.eaf")
    assert result.status == 0 and result.hits == search("decade").hits


def test_the_summary_counts_the_hits_that_a_lower_limit_adds(search):
    strict, wide = (search("decade", f"--min_score={limit}") for limit in (0.5, 0.01))
    more = len(wide.hits) - len(strict.hits)
    assert more and f"--min_score=0.01 adds {more} " in strict.err and " adds " not in wide.err
