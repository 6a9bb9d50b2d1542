"""Writes a zip of exports of the other encoders, and what they compute. Run it on a release:

python tests/artifacts/released/write_encoder_exports.py format-N-pretrained-onnx.zip
"""

import contextlib
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime
import tensorflow as tf

from deepspeech_tf import DecoderConfig, TrainConfig, export, train
from tests.support import tones
from tests.support.models import CHUNKED, CONFORMER
from tests.support.pretrained import tiny_model

HEAD = {"conv_channels": 6, "n_hidden": 6, "rnn_layers": 1, "pretrained_layers": (1,)}
RUNS = {
    "frozen_w2v_bert": HEAD | {"pretrained": "w2v_bert"},
    "tuned_whisper": HEAD | {"pretrained": "whisper", "tune_encoder": True},
    "conformer_subwords": CONFORMER | CHUNKED | {"conformer_layers": 1, "subwords": 8},
}
INT8 = {"export_format": "onnx", "quantize": "int8"}


def pin(version):
    clip = tones.synthesize("bad ace")
    inputs = {"audio": clip[None], "lengths": np.int32([len(clip)])}
    if (version / "model.onnx").exists():
        (log_probs,) = onnxruntime.InferenceSession(version / "model.onnx").run(None, inputs)
    else:
        model = tf.saved_model.load(str(version))
        log_probs = model.signatures["serving_default"](**inputs)["log_probs"]
    np.savez(f"{version.parent}.npz", audio=clip, log_probs=log_probs[0])


if __name__ == "__main__":
    target = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        corpus = tones.write_corpus("corpus", tones.sentences(8))
        for name in ("w2v_bert", "whisper", "wav2vec2"):
            shutil.copytree(tiny_model(name), name)
        for name, settings in RUNS.items():
            train(TrainConfig(train_files=corpus, checkpoint_dir=name, max_steps=4, **settings))
            pin(export(name, f"kept/{name}_int8", **INT8))
        pin(export(export_dir="kept/imported_int8", pretrained="wav2vec2", **INT8))
        hot = DecoderConfig(hot_words=("bad:5",), beam_width=4)
        pin(export(export_dir="kept/imported_saved_model", pretrained="wav2vec2", decoder=hot))
        shutil.make_archive(str(target.with_suffix("")), "zip", "kept")
