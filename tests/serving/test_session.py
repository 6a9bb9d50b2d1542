import itertools
import json
import math

import numpy as np
import pytest
from openai.types.realtime import RealtimeServerEvent
from pydantic import TypeAdapter

from deepspeech_tf.inference.transcriber import Transcriber
from deepspeech_tf.serving.realtime.session import Session
from deepspeech_tf.serving.realtime.settings import AudioFormat, AudioInput
from deepspeech_tf.serving.settings import ServeConfig
from tests.support.live import CLEAR, COMMIT, append, fields, pcm, talk, update
from tests.support.tones import sentences

PUBLISHED_EVENT = TypeAdapter(RealtimeServerEvent)
MANUAL = update(turn_detection=None)


@pytest.fixture(scope="module")
def offline(fake_export):
    return Transcriber(ServeConfig(export_dir=fake_export))


@pytest.fixture(scope="module")
def streaming(fake_streaming_export):
    return Transcriber(ServeConfig(export_dir=fake_streaming_export))


@pytest.fixture(params=["offline", "streaming"])
def transcriber(request):
    return request.getfixturevalue(request.param)


def answers(transcriber, *requests, **settings):
    """The events, each checked against the types that OpenAI generates from its specification."""
    session = Session(transcriber, ServeConfig(export_dir="unused", **settings), "tones")
    messages = [each if isinstance(each, str | bytes) else json.dumps(each) for each in requests]
    events = [event for message in messages for event in session.answer([message])]
    for event in events:
        PUBLISHED_EVENT.validate_python(event)
    return events


def appends(data, size=4800):
    return [append(data[start : start + size]) for start in range(0, len(data), size)]


def kinds(events):
    return [event["type"].rpartition(".")[2] for event in events]


@pytest.mark.parametrize("seed", range(3))
def test_any_chunking_gives_each_turn_its_text_and_deltas_that_add_up(transcriber, seed):
    random, texts = np.random.default_rng(seed), sentences(3, seed)
    data = pcm(talk(0.5, texts[0], 0.9, texts[1], 2, texts[2], 1))
    edges = [0, *np.cumsum(random.choice([0, 1, 333, 4801, 30000], 50)), None]
    chunks = [data[start:end] for start, end in itertools.pairwise(edges)]
    events = answers(transcriber, *map(append, chunks))

    assert fields(events, "transcript") == texts
    items = [event["item_id"] for event in events if "transcript" in event]
    for item, text in zip(items, texts, strict=True):
        assert "".join(fields([e for e in events if e.get("item_id") == item], "delta")) == text
    committed = [event for event in events if event["type"].endswith("committed")]
    assert fields(committed, "previous_item_id") == [None, *items[:-1]]
    assert len(set(fields(events, "event_id"))) == len(events)


def test_an_offline_model_answers_at_the_pause(offline):
    events = answers(offline, *appends(pcm(talk(2, "bad cab", 1))))
    order = ["speech_started", "speech_stopped", "committed", "added", "done", "delta", "completed"]
    assert kinds(events) == order
    # The tones run from 2.1 to 2.64 seconds.
    assert events[0]["audio_start_ms"] == pytest.approx(2100 - 300, abs=60)
    assert events[1]["audio_end_ms"] == pytest.approx(2640 + 550, abs=90)
    assert events[-1]["usage"]["seconds"] == pytest.approx(1.39, abs=0.15)


def test_a_streaming_model_answers_while_the_speech_goes_on(streaming):
    events = answers(streaming, *appends(pcm(talk(0.5, "bad cab ace bed dab cede"))))
    assert set(kinds(events[1:])) == {"delta"} and len(events) > 8
    assert "".join(fields(events, "delta")).startswith("bad cab ace bed dab")


def test_beam_search_corrects_the_transcript_and_takes_back_no_delta(fake_streaming_export):
    avoiding = ServeConfig(export_dir=fake_streaming_export, hot_words="bad:-100")
    events = answers(Transcriber(avoiding, avoiding), *appends(pcm(talk("bad cab", 1))))
    assert "".join(fields(events, "delta")) == "bad cab"
    (transcript,) = fields(events, "transcript")
    assert transcript.endswith("cab") and "bad" not in transcript.split()


def test_without_turn_detection_only_a_commit_ends_a_turn(transcriber):
    first, dropped, last = (appends(pcm(talk(*p))) for p in (["ab ", 2, "cab"], ["bed"], ["ace"]))
    events = answers(transcriber, MANUAL, *first, COMMIT, *dropped, CLEAR, COMMIT, *last, COMMIT)
    assert events[0]["session"]["audio"]["input"]["turn_detection"] is None
    assert fields(events, "transcript") == ["ab cab", "ace"]
    assert [error["code"] for error in fields(events, "error")] == [
        "input_audio_buffer_commit_empty"
    ]
    assert not {"speech_started", "speech_stopped"} & set(kinds(events))


def test_a_commit_ends_a_detected_turn_early(transcriber):
    events = answers(transcriber, append(pcm(talk(1, "dec"))), COMMIT, append(pcm(talk(2))), COMMIT)
    assert fields(events, "transcript") == ["dec", ""]
    assert "speech_stopped" not in kinds(events)


def test_the_flag_sets_the_pause_and_the_client_overrides_it(offline):
    audio = append(pcm(talk("bad ", 0.8, "cab", 2)))
    assert fields(answers(offline, audio, pause_seconds=1.5), "transcript") == ["bad cab"]
    shorter = update(turn_detection={"type": "server_vad", "silence_duration_ms": 300})
    events = answers(offline, shorter, audio, pause_seconds=1.5)
    assert fields(events, "transcript") == ["bad", "cab"]


def test_a_turn_that_is_never_committed_stops_growing(offline):
    speech, more = append(pcm(talk("bad"))), append(pcm(talk("cab", 3)))
    events = answers(offline, MANUAL, speech, more, COMMIT, max_audio_seconds=2)
    assert fields(events, "error")[0]["code"] == "audio_too_long"
    assert fields(events, "transcript") == ["bad"]


def mu_law(code):
    """G.711's own formulas, on a scale of 16 bits."""
    code ^= 0xFF
    size = (((code & 15) * 8 + 132) << (code >> 4 & 7)) - 132
    return -size if code & 128 else size


def a_law(code):
    code ^= 0x55
    segment, size = code >> 4 & 7, (code & 15) * 16 + 8
    size = (size + 256) << (segment - 1) if segment else size
    return size if code & 128 else -size


@pytest.mark.parametrize(("kind", "expand"), [("audio/pcmu", mu_law), ("audio/pcma", a_law)])
def test_telephone_audio(offline, kind, expand):
    levels = np.array([expand(code) for code in range(256)])
    decoded = AudioInput(AudioFormat(kind, 8000), 8000).feed(bytes(range(256)))
    np.testing.assert_array_equal(decoded * 32768, levels)

    samples = np.frombuffer(pcm(talk(1, "bad", 1), 8000), "<i2")
    codes = np.abs(samples[:, None] - levels).argmin(axis=1).astype(np.uint8).tobytes()
    events = answers(offline, update(format={"type": kind}), *appends(codes, 160))
    assert fields(events, "audio_start_ms") == [pytest.approx(800, abs=60)]


def test_other_rates_are_taken_and_a_misplaced_format_is_refused(offline):
    session = Session(offline, ServeConfig(export_dir="unused"), "tones")
    requests = [{"type": "session.update", "session": {"input_audio_format": "g711_ulaw"}}, MANUAL]
    requests += [update(format={"type": "audio/pcm", "rate": 44100})]
    requests += [append(pcm(talk("abba"), 44100)), COMMIT]
    events = list(session.answer(map(json.dumps, requests)))
    assert events[0]["error"]["param"] == "session.input_audio_format"
    assert fields(events, "transcript") == ["abba"]


def test_log_probabilities_are_those_of_the_words(offline):
    include = {"include": ["item.input_audio_transcription.logprobs"], "type": "transcription"}
    audio = talk("bad cab")
    requests = [MANUAL, {"type": "session.update", "session": include}, append(pcm(audio)), COMMIT]
    (found,) = fields(answers(offline, *requests), "logprobs")
    assert [(each["token"], math.exp(each["logprob"])) for each in found] == [
        (word.word, pytest.approx(word.confidence, abs=0.05))
        for word in offline.transcribe(offline.segments([audio])).words
    ]


@pytest.mark.parametrize(
    ("mistake", "param"),
    [
        ("not json", None),
        ("[" * 100_000, None),
        (b"\x00\xff\x01", None),
        ({"type": "response.create"}, "type"),
        ({"type": ["list"]}, "type"),
        ({"type": "input_audio_buffer.append"}, "audio"),
        ({"type": "input_audio_buffer.append", "audio": "é!"}, "audio"),
        ({"type": "session.update"}, "session"),
        ({"type": "session.update", "session": {"type": "realtime"}}, "session.type"),
        ({"type": "session.update", "session": {"audio": 3}}, "session.audio"),
        ({"type": "session.update", "session": {"include": "all"}}, "session.include"),
        (update(format={"type": ["audio/opus"]}), "format.type"),
        (update(format={"rate": 1}, turn_detection=None), "format.rate"),
        (update(turn_detection={"type": "semantic_vad"}), "turn_detection.type"),
        (update(turn_detection={"threshold": math.nan}), "turn_detection.threshold"),
        (update(turn_detection={"silence_duration_ms": "long"}), "silence_duration_ms"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_mistake_is_named_and_the_session_goes_on(offline, mistake, param):
    cause = "mine" if isinstance(mistake, dict) else None
    mistake = mistake | {"event_id": cause} if cause else mistake
    events = answers(offline, mistake, append(pcm(talk("ace", 1))))
    error = events[0]["error"]
    assert (error["type"], error["event_id"]) == ("invalid_request_error", cause)
    assert str(error["param"]).endswith(str(param))
    assert fields(events, "transcript") == ["ace"]


def test_keywords_are_hot_words_from_then_on(offline, monkeypatch):
    unsure = np.log([[0.01, 0.01, 0.6, 0.35, 0.01, 0.01, 0.01]], dtype=np.float32)
    monkeypatch.setattr(offline.model, "log_probs", lambda clips: [unsure for _ in clips])
    requests = [MANUAL]
    for keywords in ([], ["c"], ["zebra"], None):
        requests += [update(transcription={"keywords": keywords}), append(pcm(talk("ab"))), COMMIT]
    events = answers(offline, *requests)
    assert fields(events, "transcript") == ["b", "c", "c", "b"]
    [error] = fields(events, "error")
    assert error["param"].endswith("keywords") and "'zebra'" in error["message"]
