"""Writes the tiny models and transformers' outputs for them. It needs PyTorch and transformers.

./run python -m tests.support.tiny_models.write
"""

import json
import shutil
import string

import numpy as np
import safetensors.torch
import torch
import transformers

from tests.support import with_transformers
from tests.support.pretrained import reference_clips, tiny_model

SIZES = {
    "hidden_size": 16,
    "num_hidden_layers": 3,
    "num_attention_heads": 2,
    "intermediate_size": 24,
    "layer_norm_eps": 1e-3,
}
WAVEFORM = SIZES | {
    "conv_dim": [6, 8, 8, 8, 8, 8, 12],
    "num_conv_pos_embeddings": 16,
    "num_conv_pos_embedding_groups": 2,
}
NORM_FIRST = {"feat_extract_norm": "layer", "do_stable_layer_norm": True, "conv_bias": True}
SPECIAL = ["<pad>", "<s>", "</s>", "<unk>", "|"]
ENGLISH = [*SPECIAL, *string.ascii_uppercase, "'"]
LANGUAGES = {"eng": [*SPECIAL, *string.ascii_lowercase], "amh": [*"ሀለመ", *reversed(SPECIAL)]}


def randomized(model):
    """Fresh biases and norms would hide mistakes, so nothing keeps its first value."""
    for name, weight in model.named_parameters():
        spread = weight[0].numel() ** -0.5 if weight.ndim > 1 else 0.3
        weight.data.normal_(float("norm.weight" in name or "original0" in name), spread)
    return model


def save(name, model, extractor, **options):
    folder = tiny_model(name)
    shutil.rmtree(folder, ignore_errors=True)
    model.save_pretrained(folder, **options)
    extractor.save_pretrained(folder)
    (folder / "README.md").write_text("---\nlicense: apache-2.0\n---\nRandom weights for tests.\n")
    return folder


def save_vocabulary(folder, vocabulary, **options):
    (folder / "vocab.json").write_text(json.dumps(vocabulary))
    transformers.Wav2Vec2CTCTokenizer(folder / "vocab.json", **options).save_pretrained(folder)


def numbered(tokens):
    return {token: row for row, token in enumerate(tokens)}


def save_outputs(name, file_name=None, **options):
    model, extractor = with_transformers.load(tiny_model(name), **options)
    arrays = {}
    for index, clip in enumerate(reference_clips()):
        results = with_transformers.run(model, extractor, clip)
        if name in ("w2v_bert", "xls_r"):
            every_third = np.arange(results["layers"].shape[1]) % 3 == 0
            masked = with_transformers.run(model, extractor, clip, every_third)
            results["masked"] = masked["layers"][-1]
        if results["features"].shape[1] == 1:
            results["features"] = results["features"][:500]
        arrays |= {f"{index}/{key}": values for key, values in results.items()}
    np.savez(tiny_model(file_name or name).with_suffix(".npz"), **arrays)


def write_w2v_bert():
    config = transformers.Wav2Vec2BertConfig(
        **SIZES,
        conv_depthwise_kernel_size=5,
        left_max_position_embeddings=6,
        right_max_position_embeddings=2,
    )
    model = randomized(transformers.Wav2Vec2BertModel(config))
    save("w2v_bert", model, transformers.SeamlessM4TFeatureExtractor())
    save_outputs("w2v_bert")


def write_whisper():
    config = transformers.WhisperConfig(
        d_model=16,
        encoder_layers=3,
        encoder_attention_heads=2,
        encoder_ffn_dim=24,
        max_source_positions=200,
        decoder_layers=1,
        decoder_attention_heads=2,
        decoder_ffn_dim=4,
        max_target_positions=4,
        vocab_size=4,
        begin_suppress_tokens=None,
        **{f"{token}_token_id": 0 for token in ("pad", "bos", "eos", "decoder_start")},
    )
    model = randomized(transformers.WhisperForConditionalGeneration(config))
    save("whisper", model, transformers.WhisperFeatureExtractor(chunk_length=4))
    save_outputs("whisper")


def write_wav2vec2():
    config = transformers.Wav2Vec2Config(**WAVEFORM, vocab_size=len(ENGLISH))
    model = randomized(transformers.Wav2Vec2ForCTC(config))
    folder = save("wav2vec2", model, transformers.Wav2Vec2FeatureExtractor())
    save_vocabulary(folder, numbered(ENGLISH))
    # As in the 960h model: the older spelling of weight norm, and no mask embedding.
    tensors = {
        name.replace("parametrizations.weight.original0", "weight_g").replace(
            "parametrizations.weight.original1", "weight_v"
        ): tensor
        for name, tensor in model.state_dict().items()
        if "masked_spec_embed" not in name
    }
    safetensors.torch.save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    save_outputs("wav2vec2")


def write_xls_r():
    quantizer = {"num_codevectors_per_group": 2, "codevector_dim": 4, "proj_codevector_dim": 4}
    config = transformers.Wav2Vec2Config(**WAVEFORM, **NORM_FIRST, **quantizer)
    model = randomized(transformers.Wav2Vec2ForPreTraining(config)).bfloat16()
    save("xls_r", model, transformers.Wav2Vec2FeatureExtractor())
    save_outputs("xls_r")


def write_mms():
    def with_head(language):
        config = transformers.Wav2Vec2Config(
            **WAVEFORM, **NORM_FIRST, adapter_attn_dim=4, vocab_size=len(LANGUAGES[language])
        )
        return randomized(transformers.Wav2Vec2ForCTC(config))

    models = {language: with_head(language) for language in LANGUAGES}
    folder = save("mms", models["eng"], transformers.Wav2Vec2FeatureExtractor())
    vocabularies = {language: numbered(tokens) for language, tokens in LANGUAGES.items()}
    save_vocabulary(folder, vocabularies, target_lang="eng")
    for language, model in models.items():
        adapter = {k: v for k, v in model.state_dict().items() if "adapter" in k or "lm_head" in k}
        safetensors.torch.save_file(adapter, folder / f"adapter.{language}.safetensors")
    save_outputs("mms")
    save_outputs("mms", "mms_amh", target_lang="amh", ignore_mismatched_sizes=True)


def write_hubert():
    options = WAVEFORM | {"num_conv_pos_embeddings": 11, "feat_proj_layer_norm": False}
    model = randomized(transformers.HubertModel(transformers.HubertConfig(**options))).half()
    extractor = transformers.Wav2Vec2FeatureExtractor(do_normalize=False)
    save("hubert", model, extractor, max_shard_size="8KB")
    save_outputs("hubert")


if __name__ == "__main__":
    torch.manual_seed(0)
    writers = write_w2v_bert, write_whisper, write_wav2vec2, write_xls_r, write_mms, write_hubert
    for write in writers:
        write()
