"""Each training flag, changed alone in a real run, does what its help says."""

import functools
import logging
import logging.handlers
import re
import shutil
from typing import ClassVar

import numpy as np
import pytest
import tensorflow as tf
from praatio import textgrid
from tensorboard.backend.event_processing.event_file_loader import EventFileLoader

from deepspeech_tf import TrainConfig, UserError, train
from deepspeech_tf.artifacts.checkpoints import checkpoint_paths, read_latest
from deepspeech_tf.cluster.discovery import Cluster
from deepspeech_tf.encoders.pretrained import transformer
from deepspeech_tf.encoders.pretrained.published import open_pretrained
from deepspeech_tf.model import ctc
from deepspeech_tf.settings import settings_of
from deepspeech_tf.training import start
from tests.support import runs, tones
from tests.support.pretrained import tiny_model

BASE = runs.BASE | {
    "train_files": "$/train.csv",
    "max_steps": 2,
    "batch_size": 2,
    "warmup_steps": 0,
}
BASE |= {"conv_kernels": ("8",), "conv_strides": ("4",), "conv_channels": 8, "n_hidden": 4}
BASE |= {"time_masks_per_second": 9, "bidirectional": False}


class Run:
    """A run and what it left. "$" in a setting stands for the folder of test files."""

    count: ClassVar[int] = 0

    def __init__(self, files, settings):
        Run.count += 1
        settings = {"checkpoint_dir": f"$/run{Run.count}"} | BASE | dict(settings)
        placed = {
            k: v.replace("$", str(files)) if isinstance(v, str) else v for k, v in settings.items()
        }
        self.folder, self.error = files / settings["checkpoint_dir"][2:], ""
        heard, logger = logging.handlers.BufferingHandler(999), logging.getLogger("deepspeech_tf")
        logger.addHandler(heard)
        try:
            self.result = train(TrainConfig(**placed))
            self.saved = read_latest(self.folder)
            self.weights = self.saved.arrays["model"]
        except UserError as error:
            self.error = str(error)
        finally:
            logger.removeHandler(heard)
        self.log = "\n".join(record.getMessage() for record in heard.buffer)

    def __getitem__(self, name):
        return runs.series(self.folder, name)

    def events(self, tag):
        (file,) = (self.folder / "tensorboard").glob("events.out.tfevents.*")
        events = EventFileLoader(str(file)).Load()
        return [event.step for event in events for value in event.summary.value if value.tag == tag]


def first_loss(old, new):
    return old["loss"][0] != new["loss"][0]


def only_the_update(old, new):
    kernel = "head_text/kernel"
    return not first_loss(old, new) and (old.weights[kernel] != new.weights[kernel]).any()


def shape(name, *expected):
    def claim(old, new):
        before = old.weights[name].shape if name in old.weights else None
        return before != new.weights[name].shape == expected

    return claim


def encoder_learns(old, new):
    before, after = (run.saved.inference_weights[ENCODER_WEIGHT] for run in (old, new))
    return (before != after).any()


def rates(*shares):
    return lambda _, new: new["learning_rate"] == pytest.approx([0.02 * share for share in shares])


def says(pattern):
    return lambda old, new: (
        re.search(pattern, new.log + new.error) and not re.search(pattern, old.log + old.error)
    )


def symbols(expected):
    return lambda _, new: "".join(new.saved.spec.alphabet.symbols) == expected


def same_losses(old, new):
    return np.allclose(old["loss"], new["loss"], atol=1e-3)


DEV, BOTH_WAYS = {"dev_files": "$/dev.csv"}, {"bidirectional": True}
STUCK = DEV | {"learning_rate": 1e-30, "normalization": "layer", "max_steps": 4, "eval_steps": 1}
NOISE, HEAD = {"noise_dir": "$/noise"}, {"extra_heads": ("characters@1",)}
PHONEMES = {"extra_heads": ("phonemes@1",), "lexicon_path": "$/one.dic"}
FROZEN = {"pretrained": str(tiny_model("whisper")), "pretrained_layers": (1,)}
TUNED = FROZEN | {"tune_encoder": True}
ENCODER_WEIGHT = "layer_1/feed_forward/expand/kernel"
CONFORMER = {"encoder": "conformer", "conformer_layers": 1, "conformer_width": 8}
CHUNKED = CONFORMER | {"attention_chunk_frames": 2}
ODD = {"train_files": "$/odd.csv"}


def encoder_moves(factor):
    def claim(old, new):
        start = open_pretrained(TUNED["pretrained"]).weights(1)[ENCODER_WEIGHT]
        before, after = (np.abs(run.weights[ENCODER_WEIGHT] - start).mean() for run in (old, new))
        return before and after / before == pytest.approx(factor, rel=0.1)

    return claim


def plateau_rates(*shares):
    return lambda _, new: np.allclose(np.array(new["learning_rate"]) * 1e30, shares)


# flag: (its new value, what must then hold of the old and new runs, settings for both runs)
CLAIMS = {
    "train_files": ("$/odd.csv", symbols(" abc"), {}),
    "dev_files": ("$/dev.csv", lambda old, new: new["dev_wer"] and not old["dev_wer"], {}),
    "checkpoint_dir": ("$/named", lambda _, new: new.folder.name == "named" and new.saved, {}),
    "epochs": (
        2,
        lambda old, new: (old.saved.step, new.saved.step) == (2, 4),
        {"max_steps": None, "epochs": 1},
    ),
    "max_steps": (1, lambda _, new: new.saved.step == 1, {}),
    "batch_size": (3, lambda _, new: new["utterances"] == [3, 1], {}),
    "batch_seconds": (0.9, lambda _, new: new["utterances"] == [1, 2], {"batch_size": 16}),
    "random_seed": (2, first_loss, {}),
    "init_from": ("$/source", says("Loaded from step 2"), {}),
    "frozen_layers": (1, says("Frozen: conv_1"), {"init_from": "$/source"}),
    "lexicon_path": ("$/two.dic", shape("head_phonemes_1/bias", 3), PHONEMES),
    "extra_head_weights": (
        (2,),
        lambda old, new: first_loss(old, new) and old["ctc_loss"][0] == new["ctc_loss"][0],
        HEAD,
    ),
    "num_gpus": (99, says("asks for GPU 98"), {}),
    "gpu_ids": ((99,), says("asks for GPU 99"), {}),
    "cpu_replicas": (2, says("on 2 x CPU"), {}),
    "precision": ("mixed_float16", lambda old, new: first_loss(old, new) and new["loss_scale"], {}),
    "accumulation_steps": (2, first_loss, {}),  # Batch norm sees each part alone.
    "checkpoint_steps": (1, lambda _, new: list(checkpoint_paths(new.folder)) == [2, 1], {}),
    "checkpoint_secs": (1e-6, lambda _, new: list(checkpoint_paths(new.folder)) == [2, 1], {}),
    "max_to_keep": (
        1,
        lambda _, new: list(checkpoint_paths(new.folder)) == [2],
        {"checkpoint_steps": 1},
    ),
    "eval_steps": (1, lambda old, new: (len(old["dev_wer"]), len(new["dev_wer"])) == (1, 2), DEV),
    "best_metric": ("loss", lambda _, new: new.result.best_score == new["dev_loss"][0], DEV),
    "early_stop_patience": (1, lambda old, new: (old.saved.step, new.saved.step) == (4, 2), STUCK),
    "log_steps": (2, lambda _, new: runs.steps(new.folder) == [2], {}),
    "summary_steps": (
        2,
        lambda old, new: (old.events("train/loss"), new.events("train/loss")) == ([1, 2], [2]),
        {},
    ),
    "sample_steps": (
        2,
        lambda old, new: (old.events("samples"), new.events("samples")) == ([], [2]),
        {},
    ),
    "histogram_steps": (
        2,
        lambda old, new: all(
            (old.events(f"{kind}/conv_1/kernel"), new.events(f"{kind}/conv_1/kernel")) == ([], [2])
            for kind in ("weights", "gradients", "weights_norm", "gradients_norm", "larc_factor")
        ),
        {"larc_eta": 0.01},
    ),
    "profile_steps": ((1, 2), lambda _, new: list(new.folder.rglob("*.xplane.pb")), {}),
    "optimizer": ("sgd", only_the_update, {}),
    "learning_rate": (
        0.04,
        lambda old, new: only_the_update(old, new) and rates(1.01, 0.02)(old, new),
        {},
    ),
    "beta1": (0.5, only_the_update, {}),
    "beta2": (0.5, only_the_update, {}),
    "epsilon": (1, only_the_update, {}),
    "momentum": (0.1, only_the_update, {"optimizer": "sgd"}),
    "weight_decay": (1, only_the_update, {}),
    "l2_weight": (
        1,
        lambda old, new: new["loss"][0] == pytest.approx(old["loss"][0] + new["l2_loss"][0]),
        {},
    ),
    "max_grad_norm": (0.5, lambda _, new: new["clipped_gradient_norm"] == [0.5, 0.5], {}),
    "larc_eta": (0.001, only_the_update, {"optimizer": "sgd"}),
    "larc_mode": ("scale", only_the_update, {"larc_eta": 0.01}),
    "ema_decay": (
        0.5,
        lambda old, new: same_losses(old, new) and old["dev_loss"] != new["dev_loss"],
        DEV,
    ),
    "warmup_steps": (4, rates(0.25, 0.5), {}),
    "lr_schedule": ("constant", rates(1, 1), {}),
    "decay_steps": (1, rates(0.01, 0.01), {}),
    "final_lr_ratio": (0.5, rates(0.75, 0.5), {}),
    "decay_power": (1, rates(0.505, 0.01), {"lr_schedule": "polynomial"}),
    "plateau_patience": (1, plateau_rates(1, 1, 0.5, 0.25), STUCK | {"lr_schedule": "plateau"}),
    "plateau_reduction": (
        0.2,
        plateau_rates(1, 1, 0.2, 0.04),
        STUCK | {"lr_schedule": "plateau", "plateau_patience": 1},
    ),
    "speed_perturbation": (0.3, first_loss, {}),
    "gain_db": (40, first_loss, {}),
    "noise_dir": ("$/noise", lambda old, new: old["loss"] != new["loss"], {}),
    "noise_probability": (1, lambda old, new: old["loss"] != new["loss"], NOISE),
    "noise_snr_db": ((0, 0), lambda old, new: old["loss"] != new["loss"], NOISE),
    "frequency_masks": (0, first_loss, {}),
    "frequency_mask_share": (0.9, first_loss, {}),
    "time_masks_per_second": (0, first_loss, {}),
    "time_mask_ms": (10, first_loss, {}),
    "consistency_weight": (
        3,
        lambda _, new: (
            new["loss"][0] == pytest.approx(new["ctc_loss"][0] + 3 * new["consistency_loss"][0])
            and new["consistency_loss"][0] > 0
        ),
        {},
    ),
    "dropout_rate": (0.5, first_loss, {}),
    "weight_drop_rate": (0.5, first_loss, {}),
    "forget_bias": (
        7,
        lambda _, new: np.allclose(new.weights["rnn_1/forward/bias"][4:8], 7, atol=0.1),
        {},
    ),
    "input_initializer": ("he_normal", first_loss, {}),
    "recurrent_initializer": ("he_normal", first_loss, {}),
    "share_letter_parts": (True, first_loss, {"train_files": "$/marks.csv"}),
    "output_bias": ("zero", lambda old, new: old["loss"][0] < new["loss"][0], {}),
    "pretrained": (FROZEN["pretrained"], says("over frozen layers 2, 3"), {}),
    "pretrained_language": (
        "amh",
        first_loss,
        FROZEN | {"pretrained": str(tiny_model("mms")), "pretrained_language": "eng"},
    ),
    "pretrained_layers": ((1, 3), shape("conv_1/kernel", 8, 32, 8), FROZEN),
    "pretrained_head": ("linear", shape("head_text/kernel", 16, 6), FROZEN),
    "encoder_cache_dir": (
        "$/states",
        lambda _, new: list(new.folder.parent.glob("states/*")),
        FROZEN,
    ),
    "tune_encoder": (True, encoder_learns, FROZEN),
    "encoder_lr_ratio": (0.01, encoder_moves(0.1), TUNED),
    "encoder_dropout_rate": (0.5, first_loss, TUNED),
    "head_only_steps": (2, encoder_moves(0), TUNED),
    "conv_kernels": (("5",), shape("conv_1/kernel", 5, 20, 8), {}),
    "conv_strides": (("3",), first_loss, {}),
    "conv_channels": (3, shape("conv_1/kernel", 8, 20, 3), {}),
    "rnn_type": ("gru", shape("rnn_1/forward/recurrent_kernel", 4, 12), {}),
    "encoder": ("conformer", shape("conformer_6/convolution/kernel", 15, 144), {"max_steps": 1}),
    "conformer_layers": (2, shape("conformer_2/final_norm/scale", 8), CONFORMER),
    "conformer_width": (
        16,
        shape("conformer_1/first_feed_forward/expand/kernel", 16, 64),
        CONFORMER,
    ),
    "conformer_kernel": (3, shape("conformer_1/convolution/kernel", 3, 8), CONFORMER),
    "attention_heads": (2, first_loss, CONFORMER),
    "attention_chunk_frames": (2, first_loss, CONFORMER),
    "attention_past_chunks": (1, first_loss, CHUNKED),
    "rnn_layers": (2, shape("rnn_2/forward/kernel", 4, 16), {}),
    "n_hidden": (2, shape("rnn_1/forward/recurrent_kernel", 2, 8), {}),
    "bidirectional": (False, shape("rnn_1/norm/scale", 4), BOTH_WAYS),
    "residual": (False, first_loss, BOTH_WAYS),
    "normalization": (
        "layer",
        lambda old, new: first_loss(old, new) and "rnn_1/norm/mean" not in new.weights,
        {},
    ),
    "relu_clip": (0.5, first_loss, {}),
    "initial_state": ("learned", shape("rnn_1/forward/initial_memory", 4), {}),
    "lookahead_frames": (2, shape("lookahead/kernel", 3, 4), {}),
    "extra_heads": (("characters@1",), lambda _, new: new["characters_1_loss"], {}),
    "audio_sample_rate": (8000, first_loss, {}),
    "features": ("spectrogram", shape("conv_1/kernel", 8, 201, 8), {}),
    "feature_win_len": (40, first_loss, {}),
    "feature_win_step": (12, first_loss, {}),
    "mel_bins": (9, shape("conv_1/kernel", 8, 9, 8), {}),
    "mfcc_coefficients": (5, shape("conv_1/kernel", 8, 5, 8), {"features": "mfcc", "mel_bins": 30}),
    "feature_normalization": ("causal", first_loss, {}),
    "text_casing": ("keep", symbols(" Abc"), ODD),
    "kept_punctuation": ("-", symbols("-abc"), ODD),
    "transcript_tags": ("read", symbols(" ab"), {"train_files": "$/tagged.csv"}),
    "placeholders": (("ab", "e"), symbols("abcd"), {}),
    "replacements_path": ("$/variants.txt", symbols(" ac"), ODD),
    "alphabet_config_path": ("$/alphabet.txt", symbols("edcba"), {}),
    "max_duration": (0.4, says("--max_duration=0.4 drops"), {}),
    "max_rejected_share": (
        0.5,
        lambda old, new: old.error and not new.error,
        {"max_duration": 0.4},
    ),
    "subwords": (
        9,
        lambda old, new: "ab" in new.saved.spec.alphabet.symbols,
        {"train_files": "$/repeats.csv"},
    ),
    "text_column": ("other", symbols("de"), ODD),
    "audio_column": ("other", says("None of the 1 rows"), ODD),
    "text_encoding": ("cp1252", symbols("é"), {"train_files": "$/legacy.csv"}),
    "tier": (("other",), symbols("de"), {"train_files": "$/tiers.TextGrid", "tier": ("one",)}),
    "transcript_suffix": (
        ".lab",
        symbols("de"),
        {"train_files": "$/twice", "transcript_suffix": ".txt"},
    ),
    "time_unit": (
        "milliseconds",
        lambda old, new: old.error and not new.error,
        {"train_files": "$/spans.csv"},
    ),
}
# These leave results alone by design, so the calls that they change are watched instead.
WATCHED = {"deterministic", "ctc_form", "dev_batch_size", "worker_port", "worker_timeout"}
WATCHED |= {"recompute_activations"}
WATCHED |= {"loader_processes"}  # In tests/loading/test_processes.py.


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    files = tmp_path_factory.mktemp("flags")
    tones.write_corpus(files, ["ab", "e", "dc", "bad"])
    tones.write_corpus(files / "noise", ["ace"])
    (files / "dev.csv").write_text("wav_filename,transcript\ntrain-001.wav,e\n")
    (files / "odd.csv").write_text("wav_filename,transcript,other\ntrain-003.wav,Ab-c,ed\n")
    (files / "marks.csv").write_text("wav_filename,transcript\ntrain-003.wav,eé\n", "utf-8")
    (files / "legacy.csv").write_text("wav_filename,transcript\ntrain-000.wav,é\n", "cp1252")
    (files / "alphabet.txt").write_text("e\nd\nc\nb\na\n")
    (files / "tagged.csv").write_text("wav_filename,transcript\ntrain-003.wav,[a] b\n")
    (files / "variants.txt").write_text("b -> a\n")
    (files / "spans.csv").write_text(
        "wav_filename,start,end,transcript\ntrain-003.wav,10,400,bad\n"
    )
    (files / "twice").mkdir()
    for suffix, text in ((".txt", "bad"), (".lab", "ed")):
        (files / f"twice/clip{suffix}").write_text(text)
    for copy in ("twice/clip.wav", "tiers.wav"):
        shutil.copy(files / "train-003.wav", files / copy)
    grid = textgrid.Textgrid()
    for name, text in (("one", "bad"), ("other", "ed")):
        grid.addTier(textgrid.IntervalTier(name, [(0, 0.4, text)], 0, 0.4))
    grid.save(str(files / "tiers.TextGrid"), "long_textgrid", includeBlankSpaces=True)
    (files / "repeats.csv").write_text(
        "wav_filename,transcript\n" + "train-003.wav,ab abc cab dab\n" * 4
    )
    (files / "one.dic").write_text("AB X\n")
    (files / "two.dic").write_text("AB X Y\n")
    logger = logging.getLogger("deepspeech_tf")
    level = logger.level
    logger.setLevel(logging.INFO)
    tf.config.run_functions_eagerly(True)  # For two tiny steps this is quicker than tracing.
    cached = functools.cache(functools.partial(Run, files))
    shutil.copytree(cached(()).folder, files / "source")
    yield lambda settings: cached(tuple(settings.items()))
    tf.config.run_functions_eagerly(False)
    logger.setLevel(level)


def test_no_flag_is_left_out():
    assert {setting.name for setting in settings_of(TrainConfig)} == CLAIMS.keys() | WATCHED


QUICK = {"max_steps", "batch_seconds", "init_from", "learning_rate", "speed_perturbation"}
QUICK |= {"consistency_weight", "pretrained", "tune_encoder", "conformer_layers", "text_encoding"}


@pytest.mark.parametrize(
    "flag", [pytest.param(flag, marks=[pytest.mark.slow] * (flag not in QUICK)) for flag in CLAIMS]
)
def test_the_flag_does_what_it_claims(run, flag):
    value, claim, context = CLAIMS[flag]
    old, new = run(context), run(context | {flag: value})
    assert claim(old, new), new.log + new.error


@pytest.mark.slow
def test_the_watched_flags_reach_what_they_control(run, monkeypatch):
    calls = []

    def watch(owner, name, replacement=None):
        real = replacement or getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *a, **k: calls.append((name, a)) or real(*a, **k))

    watch(tf.config.experimental, "enable_op_determinism", lambda: None)
    watch(tf.nn, "ctc_unique_labels")
    watch(ctc, "_chosen_form")
    watch(start, "find_cluster")
    watched = {
        "deterministic": True,
        "ctc_form": "dense_unique",
        "dev_batch_size": 3,
        "worker_port": 4321,
    }
    changed = run(watched | {"dev_files": "$/train.csv"})
    assert ("find_cluster", (4321,)) in calls and ("enable_op_determinism", ()) in calls
    assert any(name == "ctc_unique_labels" for name, _ in calls)
    assert {a[2].shape[1] for name, a in calls if name == "_chosen_form"} == {1, 2, 3}
    assert same_losses(run({}), changed)

    watch(transformer, "recomputed")
    assert same_losses(run(TUNED), run(TUNED | {"recompute_activations": True}))
    assert any(name == "recomputed" for name, _ in calls)

    def alone(_, config):
        return real_workers(Cluster(), config)

    real_workers = start.Workers
    monkeypatch.setattr(start, "Workers", alone)
    monkeypatch.setattr(start, "find_cluster", lambda _: Cluster(("a", "b")))
    watch(start.StopRequests, "expect_progress")
    run({"worker_timeout": 987})
    assert any(name == "expect_progress" and a[1:] == (987,) for name, a in calls)
