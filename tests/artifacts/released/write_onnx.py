"""Writes a zip of ONNX exports with a language model, and what they compute. Run it on a release:

python tests/artifacts/released/write_onnx.py format-N-onnx.zip
"""

import contextlib
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

from deepspeech_tf import DecoderConfig, Recognizer, TrainConfig, export, train
from deepspeech_tf.cli.main import load_command
from tests.support import tones

if __name__ == "__main__":
    target = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        corpus = tones.write_corpus("corpus", tones.sentences(64))
        settings = tones.TINY_MODEL | tones.QUICK_RECIPE | tones.NO_AUGMENTATION | tones.STREAMING
        train(TrainConfig(train_files=corpus, checkpoint_dir="run", max_steps=200, **settings))
        # This language model knows no "bad", so the transcript shows whether it is used.
        Path("text.txt").write_text("bed cab\nbed dec\ncab bed\n" * 9)
        load_command("build_lm").run(["--files=text.txt", "--lm_path=lm.arpa"])
        decoder = DecoderConfig(lm_path="lm.arpa", lm_alpha=10.0, lm_beta=0.5)
        for name, rounding in {"float": {}, "int8": {"quantize": "int8"}}.items():
            export("run", f"kept/{name}", export_format="onnx", decoder=decoder, **rounding)
            words = Recognizer(f"kept/{name}").transcribe(tones.synthesize("bad cab")).words
            np.save(f"kept/{name}.npy", [(w.start, w.end, w.confidence) for w in words])
        shutil.make_archive(str(target.with_suffix("")), "zip", "kept")
