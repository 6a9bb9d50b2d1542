"""Writes a zip of small runs and exports, with what they compute. Run it on a release's code:

python tests/artifacts/released/write_variants.py format-N-variants.zip [VARIANT ...]
"""

import contextlib
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

from deepspeech_tf import TrainConfig, export, train
from deepspeech_tf.loading import frozen_pass
from tests.support import runs, tones
from tests.support.models import CHUNKED, CONFORMER
from tests.support.pretrained import tiny_model

STEPS, MORE_STEPS = 12, 3
SMALL = {"conv_channels": 6, "n_hidden": 6, "mel_bins": 12, "batch_size": 4, "decay_steps": 30}
VARIANTS = {
    "gru_2d_sgd": {
        "rnn_type": "gru",
        "conv_kernels": ("5x5", "3x3"),
        "conv_strides": ("2x2", "2x1"),
        "optimizer": "sgd",
    },
    "tanh_mfcc_layer_norm_adam": {
        "rnn_type": "rnn_tanh",
        "features": "mfcc",
        "mfcc_coefficients": 8,
        "normalization": "layer",
        "optimizer": "adam",
    },
    "relu_spectrogram_novograd": {
        "rnn_type": "rnn_relu",
        "features": "spectrogram",
        "initial_state": "learned",
        "optimizer": "novograd",
    },
    "streaming_average": {**tones.STREAMING, "ema_decay": 0.9},
    "extra_heads": {
        "rnn_layers": 2,
        "extra_heads": ("phonemes@1", "characters@1"),
        "lexicon_path": "lexicon.txt",
        "dropout_rate": 0.1,
        "weight_drop_rate": 0.1,
    },
    # From format 2 on.
    "respelt": {"alphabet_config_path": "alphabet.txt", "replacements_path": "variants.txt"},
    "frozen_w2v_bert": {"pretrained": "w2v_bert", "conv_kernels": ("2",), "conv_strides": ("2",)},
    "tuned_wav2vec2": {"pretrained": "wav2vec2", "tune_encoder": True, "head_only_steps": 4},
    "tuned_whisper": {"pretrained": "whisper", "tune_encoder": True, "ema_decay": 0.9},
    "conformer_subwords": CONFORMER
    | CHUNKED
    | {"conformer_layers": 1, "subwords": 8, "batch_size": 16, "batch_seconds": 3},
    "conformer_consistency": CONFORMER
    | {"conformer_layers": 1, "consistency_weight": 0.2, "dev_files": "corpus/train.csv"},
    "frozen_mms_linear": {
        "pretrained": "mms",
        "pretrained_language": "amh",
        "pretrained_head": "linear",
    },
}


def write_variant(name, settings):
    import tensorflow as tf

    settings = runs.BASE | SMALL | settings | {"train_files": "corpus/train.csv"}
    if source := settings.get("pretrained"):
        shutil.copytree(tiny_model(source), source)
        settings |= {"pretrained_layers": (1,)}
        del settings["mel_bins"]
    if settings.get("encoder") == "conformer":
        del settings["n_hidden"], settings["rnn_layers"]
    if settings.get("pretrained_head") == "linear":
        for flag in ("n_hidden", "rnn_layers", "conv_channels", "conv_strides"):
            del settings[flag]
    train(TrainConfig(**settings, checkpoint_dir=f"{name}/run", max_steps=STEPS))
    model = tf.saved_model.load(str(export(f"{name}/run", f"{name}/export")))
    clip = tones.synthesize("bad ace")
    outputs = model.signatures["serving_default"](audio=clip[None], lengths=np.int32([len(clip)]))
    shutil.copytree(f"{name}/run", "continued")
    train(TrainConfig(**settings, checkpoint_dir="continued", max_steps=STEPS + MORE_STEPS))
    losses = runs.series("continued")[STEPS:]
    np.savez(f"{name}/expected.npz", audio=clip, log_probs=outputs["log_probs"][0], losses=losses)
    for folder in filter(None, ("continued", f"{name}/run/cache", source)):
        shutil.rmtree(folder)
    config = Path(name, "run/config.json")  # The scratch folder will be elsewhere.
    config.write_text(config.read_text().replace(f"{Path.cwd()}/", ""))


if __name__ == "__main__":
    target = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        tones.write_corpus("corpus", tones.sentences(8))
        lines = [f"{word} {' '.join(word.upper())}\n" for word in tones.WORDS]
        Path("lexicon.txt").write_text("".join(lines))
        Path("alphabet.txt").write_text("\n".join([" ", "a", "b", "ab", "c", "d", "é"]), "utf-8")
        Path("variants.txt").write_text("e -> é", "utf-8")
        frozen_pass.fastest_precision = lambda: "float32"  # As every processor can repeat it.
        for name in sys.argv[2:] or VARIANTS:
            write_variant(name, VARIANTS[name])
        shutil.make_archive(str(target.with_suffix("")), "zip")
