import os

import numpy as np
import pytest
import soundfile

from deepspeech_tf import TrainConfig, UserError
from deepspeech_tf.data import measuring
from deepspeech_tf.data.plan import plan_speeds
from deepspeech_tf.loading.augmentation import Augmenter, NoiseFolder
from deepspeech_tf.loading.batches import Rows
from deepspeech_tf.loading.encoder_inputs import AudioInputs
from deepspeech_tf.text.tokenizer import frames_needed
from deepspeech_tf.training.resolver import Origins, choose_encoder
from deepspeech_tf.training.run_data import read_run_data
from tests.support import runs, tones

TONE = (0.1 * np.sin(2 * np.pi * 1000 * np.arange(16000) / 16000)).astype(np.float32)


def draws(count=40, **settings):
    settings = tones.NO_AUGMENTATION | settings
    config, noise = TrainConfig(train_files="x", checkpoint_dir="x", **settings), None
    if config.noise_dir:
        noise = NoiseFolder(config.noise_dir, 16000)
    augmenter = Augmenter(config, choose_encoder(config), 1, noise)
    return [augmenter(TONE, step, 0) for step in range(count)]


def decibels(signal, reference):
    return 10 * np.log10(np.mean(signal**2) / np.mean(reference**2))


def test_switched_off_it_changes_nothing():
    for clip, times, bins in draws(3):
        assert np.array_equal(clip, TONE) and times.all() and bins.all()


def test_speed_moves_length_and_pitch_together_within_its_range():
    speeds = plan_speeds(40, 1, 0, 0.2)
    for speed in speeds:
        clip = AudioInputs(None).at_speed(TONE, speed)
        assert len(clip) == pytest.approx(len(TONE) / speed, abs=1)
        pitch = np.argmax(np.abs(np.fft.rfft(clip))) * 16000 / len(clip)
        assert pitch == pytest.approx(1000 * speed, abs=2)
    assert 0.799 < min(speeds) < 0.85 and 1.15 < max(speeds) < 1.201


def test_gain_spans_its_range():
    gains = [decibels(clip, TONE) for clip, _, _ in draws(gain_db=6)]
    assert -6 <= min(gains) < -4 and 4 < max(gains) <= 6


@pytest.mark.parametrize("noise_samples", [3000, 50_000])
def test_noise_comes_at_the_asked_ratio_and_share(tmp_path, noise_samples):
    soundfile.write(
        tmp_path / "hum.wav", np.random.default_rng(0).normal(0, 0.2, noise_samples), 8000
    )
    (tmp_path / "README").write_text("not audio")
    clips = draws(noise_dir=tmp_path, noise_snr_db=(10, 14), noise_probability=0.6)
    ratios = [decibels(TONE, clip - TONE) for clip, _, _ in clips if (clip != TONE).any()]
    assert 16 <= len(ratios) <= 32 and 9.99 < min(ratios) < 11 and 13 < max(ratios) < 14.01


def test_a_noise_folder_without_audio_is_refused(tmp_path):
    with pytest.raises(UserError, match="--noise_dir"):
        draws(noise_dir=tmp_path)


def test_a_restart_decodes_only_the_noise_that_changed(tmp_path, monkeypatch):
    corpus = tones.write_corpus(tmp_path, ["ab"])
    tones.write_corpus(tmp_path / "noise", ["ace", "bed"], rate=22050)
    (tmp_path / "noise/train.csv").unlink()
    config = runs.config(
        corpus, tmp_path / "run", noise_dir=tmp_path / "noise", noise_probability=1
    )

    def noisy_clips():
        augmenter = read_run_data(Origins(config), is_chief=True).train.augmenter
        return [augmenter(TONE[:4000], step, 0)[0] for step in range(6)]

    first, decoded, real = noisy_clips(), [], measuring.measure
    monkeypatch.setattr(measuring, "measure", lambda row: decoded.append(row.audio) or real(row))
    np.testing.assert_array_equal(noisy_clips(), first)
    tones.write_corpus(tmp_path / "noise", ["dab e"])
    noisy_clips()
    assert sorted(map(os.path.basename, decoded)) == ["train-000.wav", "train.csv"]


def test_masks_keep_to_their_widths():
    masks = draws(
        frequency_masks=1, frequency_mask_share=0.25, time_masks_per_second=1, time_mask_ms=70
    )
    assert max((times == 0).sum() for _, times, _ in masks) == 7
    assert max((bins == 0).sum() for _, _, bins in masks) == 10


def test_a_row_with_no_frame_to_spare_stays_alignable_and_follows_its_position(tmp_path):
    corpus = tones.write_corpus(tmp_path, ["ab"])
    text = "ab" * 9
    corpus.write_text(corpus.read_text().replace(",ab", f",{text}"))
    config = runs.config(corpus, tmp_path / "run", speed_perturbation=0.3)
    loader = read_run_data(Origins(config), is_chief=False).train
    batch = Rows(np.zeros(40, int), plan_speeds(40, 1, 0, 0.3))
    rows = loader.load(1, batch, np.arange(40))
    assert min(map(loader.spec.model.output_frames, rows.lengths)) == frames_needed(text)
    assert len(set(rows.lengths)) > 5
    alone = loader.load(1, batch, np.array([7]))
    np.testing.assert_array_equal(
        alone.inputs[0, : alone.lengths[0]], rows.inputs[7, : rows.lengths[7]]
    )
    np.testing.assert_array_equal(alone.masks[1][0], rows.masks[1][7])
