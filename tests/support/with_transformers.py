"""One clip through transformers, the reference for the pretrained encoders. It needs PyTorch."""

import torch
import transformers


@torch.no_grad()
def run(model, extractor, clip, masked_frames=None):
    """The features [time, size], every layer's output [layers, frames, width] and any logits."""
    inputs = extractor(clip, sampling_rate=16000, return_tensors="pt")
    features, base = inputs[extractor.model_input_names[0]], model.eval().base_model
    outputs = []
    hooks = [
        layer.register_forward_hook(lambda _layer, _inputs, output: outputs.append(output))
        for layer in base.encoder.layers
    ]
    if model.config.model_type == "whisper":
        features = features[:, :, : len(clip) // extractor.hop_length]
        last, features = _whisper_at_own_length(base.encoder, features), features.mT
    else:
        if model.config.model_type == "wav2vec2-bert":
            features = features[:, : inputs.attention_mask.sum()]
        options = {}
        if masked_frames is not None:
            options["mask_time_indices"] = torch.from_numpy(masked_frames)[None]
        last = base(features, **options).last_hidden_state
    for hook in hooks:
        hook.remove()
    results = {
        "features": features.reshape(features.shape[1], -1),
        "layers": torch.cat([*outputs[:-1], last]),
    }
    if hasattr(model, "lm_head"):
        results["logits"] = model.lm_head(last)[0]
    return {name: values.numpy() for name, values in results.items()}


def load(name, **options):
    """The model, with its CTC head if it has one, and its feature extractor."""
    config = transformers.AutoConfig.from_pretrained(name)
    has_head = config.architectures[0].endswith("ForCTC")
    kind = transformers.AutoModelForCTC if has_head else transformers.AutoModel
    model = kind.from_pretrained(name, dtype=torch.float32, **options)
    return model, transformers.AutoFeatureExtractor.from_pretrained(name)


def _whisper_at_own_length(encoder, features):
    """Its own forward pass, with the table of positions cut to the clip."""
    table, limit = encoder.embed_positions, encoder.config.max_source_positions
    frames = (features.shape[2] + 1) // 2
    encoder.embed_positions = torch.nn.Embedding.from_pretrained(table.weight[:frames])
    encoder.config.max_source_positions = frames
    # It insists on an even count of windows, so one is added and then kept from the convolution.
    hook = encoder.conv1.register_forward_pre_hook(lambda _layer, _inputs: features)
    last = encoder(torch.nn.functional.pad(features, (0, features.shape[2] % 2))).last_hidden_state
    hook.remove()
    encoder.embed_positions, encoder.config.max_source_positions = table, limit
    return last
