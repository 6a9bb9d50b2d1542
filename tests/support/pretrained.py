"""Tiny models with random weights, as the hub would hold them, and what transformers makes of them.

tiny_models/write.py wrote them. Each has 3 layers of width 16 and takes audio at 16 kHz.

    w2v_bert
    whisper    takes at most 4 seconds
    wav2vec2   the Base variant, with a CTC head for upper-case English, as the 960h model has
    xls_r      layers that normalise first, stored in bfloat16 under a pretraining head
    mms        the same with adapters and CTC heads for the languages eng and amh
    hubert     stored in float16 shards
"""

from pathlib import Path

import numpy as np

TINY_MODELS = ("w2v_bert", "whisper", "wav2vec2", "xls_r", "mms", "hubert")
_FOLDER = Path(__file__).parent / "tiny_models"


def tiny_model(name):
    return _FOLDER / name


def reference_outputs(name):
    """Arrays named CLIP/features, CLIP/layers, CLIP/masked and, with a head, CLIP/logits."""
    return dict(np.load(_FOLDER / f"{name}.npz"))


def reference_clips():
    """Rising tones in noise, off centre. Their lengths give an odd and an even count of windows."""
    # This generator's numbers are the same in every NumPy.
    random = np.random.RandomState(0)
    clips = []
    for samples in (5231, 2801):
        time = np.arange(samples) / 16000
        tone = np.sin(2 * np.pi * (300 + 4000 * time) * time) * time
        clips.append((tone + random.normal(0.02, 0.002, samples)).astype(np.float32))
    return clips


def padded(clips, extra=0):
    """Audio [batch, samples] and lengths."""
    lengths = np.array([len(clip) for clip in clips], np.int32)
    width = max(lengths.max(), 1) + extra
    return np.stack([np.pad(clip, (0, width - len(clip))) for clip in clips]), lengths


def load_encoder(name, depth=None, language=None, **options):
    from deepspeech_tf.encoders.pretrained.network import build_transformer
    from deepspeech_tf.encoders.pretrained.published import open_pretrained

    model = open_pretrained(name, language)
    depth = depth or model.architecture.layers
    encoder, weights = build_transformer(model.architecture, depth, **options), model.weights(depth)
    assert weights.keys() == encoder.named_weights().keys()
    for key, variable in encoder.named_weights().items():
        variable.assign(weights[key])
    return encoder
