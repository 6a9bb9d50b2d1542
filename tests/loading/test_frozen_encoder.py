import dataclasses
import os
import shutil
import threading
from pathlib import Path

import numpy as np
import pytest
import soundfile
import tensorflow as tf

from deepspeech_tf import TrainConfig, UserError
from deepspeech_tf.artifacts.frozen_weights import store_frozen
from deepspeech_tf.data.audio import AudioError
from deepspeech_tf.encoders.pretrained.published import reopen
from deepspeech_tf.loading import cached_states, frozen_encoder
from deepspeech_tf.loading.cached_states import CachedStates
from deepspeech_tf.loading.frozen_encoder import FrozenEncoder
from deepspeech_tf.storage.cache import Cache
from deepspeech_tf.text.settings import TextConfig
from deepspeech_tf.training.resolver import choose_encoder
from tests.support import tones
from tests.support.pretrained import tiny_model
from tests.support.screening import screen_for_scoring

CONFIG = TrainConfig(train_files="a", checkpoint_dir="b", pretrained=tiny_model("whisper"))


class Rig:
    """A cache over a stand-in network whose states tell its audio and its weights apart."""

    def __init__(self, folder, monkeypatch):
        self.folder, self.model, self.encoded = folder, choose_encoder(CONFIG), 0
        self.corpus = tones.write_corpus(folder / "corpus", tones.WORDS[:6], seconds=0.3)
        self.weights = dict(reopen(self.model.source).weights(3))
        monkeypatch.setattr(FrozenEncoder, "__call__", lambda _, clips: self.network(clips))
        # Four clips and then two, one batch at a time, so that a test can step in between them.
        monkeypatch.setattr(cached_states, "_MOST_CLIPS_PER_BATCH", 4)
        monkeypatch.setattr(cached_states, "_BATCHES_IN_HAND", 1)

    def network(self, clips):
        self.encoded += len(clips)
        return [np.full((3, self.model.state_size), clip[99]) for clip in clips]

    def start(self, **options):
        self.rows = screen_for_scoring([self.corpus], TextConfig()).utterances
        digests = store_frozen(self.folder, self.weights.items(), writes=False).digests()
        encoder = FrozenEncoder(self.model, self.weights)
        self.cache = CachedStates(str(self.folder / "cache"), encoder, digests)
        return self.cache.fill(self.rows, encoder, **options)

    def clips_encoded(self, **options):
        self.encoded = 0
        list(self.start(**options))
        return self.encoded


@pytest.fixture
def rig(tmp_path, monkeypatch):
    return Rig(tmp_path, monkeypatch)


def test_a_stopped_pass_goes_on_and_mends_damaged_entries(rig):
    work = rig.start()
    while not rig.encoded:
        next(work)
    assert (rig.encoded, rig.clips_encoded(), rig.clips_encoded()) == (4, 2, 0)
    expected = [rig.cache.read(row) for row in rig.rows]
    cut, flipped = sorted(next(rig.folder.glob("cache/*")).glob("*/*"))[:2]
    cut.write_bytes(cut.read_bytes()[:-30])
    flipped.write_bytes(flipped.read_bytes()[:220] + b"\x7f" + flipped.read_bytes()[221:])
    assert rig.clips_encoded(verify=True) == 2
    np.testing.assert_array_equal([rig.cache.read(row) for row in rig.rows], expected)


def test_entries_follow_the_content_of_audio_and_weights_and_not_their_place(rig):
    assert rig.clips_encoded() == 6
    rig.corpus = shutil.move(rig.corpus.parent, rig.folder / "moved") / "train.csv"
    assert rig.clips_encoded() == 0

    clip = rig.corpus.with_name("train-000.wav")
    before = clip.stat()
    clip.write_bytes(clip.read_bytes()[:-2] + b"\x01\x02")
    os.utime(clip, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert rig.clips_encoded() == 1

    rig.model = dataclasses.replace(rig.model, layers=(2,))
    rig.weights = {name: w for name, w in rig.weights.items() if not name.startswith("layer_3")}
    assert rig.clips_encoded() == 0
    rig.weights["stem/positions"] = rig.weights["stem/positions"] + 1
    assert rig.clips_encoded() == 6


def test_a_clip_that_changes_after_it_is_hashed_spoils_no_entry(rig, caplog):
    work = rig.start()
    while not rig.encoded:
        next(work)
    changed, touched = (row for row in rig.rows if not rig.cache._holds(row))
    clip = Path(changed.audio)
    original, before = clip.read_bytes(), clip.stat()
    clip.write_bytes(original[:44] + b"\x01\x40" * (len(original) // 2 - 22))
    os.utime(clip, ns=(before.st_atime_ns, before.st_mtime_ns))
    os.utime(touched.audio)
    list(work)
    assert rig.encoded == 5 and f"{clip} has changed" in caplog.text

    clip.write_bytes(original)
    assert rig.clips_encoded() == 1
    assert rig.cache.read(changed)[0, 0] == np.float16(soundfile.read(clip)[0][99])


def test_each_precision_has_entries_of_its_own(rig, monkeypatch):
    counts = []
    for precision in ("float32", "float16", "float32"):
        monkeypatch.setattr(frozen_encoder, "fastest_precision", lambda _, it=precision: it)
        counts.append(rig.clips_encoded())
    assert counts == [6, 6, 0]


def test_a_cache_that_will_not_fit_is_refused_before_any_work(rig, monkeypatch):
    usage = shutil.disk_usage(rig.folder)._replace(free=100)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(UserError, match=r"6 clips .* GB free.*--encoder_cache_dir"):
        rig.clips_encoded()
    assert not rig.encoded


def test_a_restart_reads_no_entry_and_one_found_damaged_is_made_at_the_next(rig, monkeypatch):
    assert rig.clips_encoded() == 6
    for entry in rig.folder.glob("cache/*/*/*"):
        entry.write_bytes(entry.read_bytes()[:-30])
    with monkeypatch.context() as patch:
        patch.setattr(Cache, "get", None)
        assert rig.clips_encoded() == 0
    with pytest.raises(AudioError, match="the next start makes them"):
        rig.cache.read(rig.rows[0])
    assert rig.clips_encoded() == 1


def test_states_change_speed_as_if_frames_were_dropped_or_doubled_before_standardising(rig):
    def standardised(values):
        return (values - values.mean(axis=0)) / np.sqrt(values.var(axis=0) + 1e-3)

    rig.start()
    raw = np.random.default_rng(0).normal(2, [0.01, 0.1, 1], (8, 3))
    for speed, frames in {1.25: [0, 1, 2, 3, 5, 6, 7], 0.8: [0, 0, 1, 2, 3, 4, 4, 5, 6, 7]}.items():
        found = rig.cache.at_speed(standardised(raw).astype(np.float16), speed)
        np.testing.assert_allclose(found, standardised(raw[frames]), atol=3e-3)


@pytest.mark.parametrize("precision", ["float16", "int8"])
def test_fewer_bits_give_nearly_the_states_of_float32(precision):
    model, clips = choose_encoder(CONFIG), [tones.synthesize("ace"), tones.synthesize("be bad")]
    weights = reopen(model.source).weights(3)
    exact, rounded = (FrozenEncoder(model, weights, p)(clips) for p in ("float32", precision))
    for ours, theirs in zip(rounded, exact, strict=True):
        assert ours.shape == theirs.shape and 0 < np.abs(ours - theirs).mean() < 0.1


def test_a_wide_network_runs_in_integers_on_a_cpu_and_in_float16_on_a_gpu(monkeypatch):
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda _: [])
    assert frozen_encoder.fastest_precision(1024) == "int8" != frozen_encoder.fastest_precision(16)
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda _: ["a GPU"])
    assert frozen_encoder.fastest_precision(1024) == "float16"


def test_a_clip_that_overflows_float16_is_encoded_in_float32():
    model, clips = choose_encoder(CONFIG), [tones.synthesize("ace")]
    weights = dict(reopen(model.source).weights(3))
    for part in ("expand", "contract"):
        weights[f"layer_1/feed_forward/{part}/kernel"] *= 1e4
    exact, half = (FrozenEncoder(model, weights, p)(clips) for p in ("float32", "float16"))
    assert np.isfinite(exact).all()
    np.testing.assert_array_equal(half, exact)


def test_a_gpu_takes_batches_by_seconds_while_others_are_read_and_written(tmp_path, monkeypatch):
    model = choose_encoder(CONFIG)
    corpus = tones.write_corpus(tmp_path / "corpus", tones.sentences(12), seconds=3)
    rows = screen_for_scoring([corpus], TextConfig()).utterances
    sizes, second_has_run, real_put = [], threading.Event(), Cache.put

    def network(clips):
        sizes.append(len(clips))
        if len(sizes) > 1:
            second_has_run.set()
        return [np.zeros((3, model.state_size)) for _ in clips]

    def slow_put(*arguments, **arrays):
        assert second_has_run.wait(30), "The encoder waited for the disk."
        real_put(*arguments, **arrays)

    monkeypatch.setattr(frozen_encoder, "_GPU_BATCH_SECONDS", 19)
    monkeypatch.setattr(FrozenEncoder, "_pass", staticmethod(network))
    monkeypatch.setattr(Cache, "put", slow_put)
    encoder = FrozenEncoder(model, {}, "float16")
    cache = CachedStates(str(tmp_path / "cache"), encoder, {})
    list(cache.fill(rows, encoder))
    assert sizes == [6, 6] and all(len(cache.read(row)) == 3 for row in rows)
