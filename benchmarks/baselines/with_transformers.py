"""Pretrained encoders in transformers: a tuning step, and a frozen pass."""

from collections.abc import Sequence

import numpy as np
import torch
import transformers
from torch import nn
from transformers.masking_utils import create_bidirectional_mask

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def random_model(name: str, dropout_rate: float) -> transformers.PreTrainedModel:
    """A model of the real one's shape. It skips no layer, and has dropout only where we do."""
    if name == "whisper_tiny":
        config = transformers.WhisperConfig(dropout=dropout_rate, decoder_layers=0)
        return transformers.WhisperModel(config)
    same = {"layerdrop": 0.0, "apply_spec_augment": False}
    if name == "wav2vec2_base":
        config = transformers.Wav2Vec2Config(
            hidden_dropout=dropout_rate, activation_dropout=0.0, attention_dropout=0.0, **same
        )
        model = transformers.Wav2Vec2Model(config)
        model.freeze_feature_encoder()
        return model
    return transformers.Wav2Vec2BertModel(
        transformers.Wav2Vec2BertConfig(num_hidden_layers=12, **same)
    )


class Peer:
    """Takes the same features as we do: [batch, time, size] and lengths."""

    def __init__(self, model: transformers.PreTrainedModel, is_bfloat16: bool) -> None:
        self.is_whisper, self.is_bfloat16 = model.config.model_type == "whisper", is_bfloat16
        self.model = (model.encoder if self.is_whisper else model).to(DEVICE)

    def encode(self, features: np.ndarray, lengths: np.ndarray) -> torch.Tensor:
        values = torch.from_numpy(features).to(DEVICE, self.model.dtype)
        mask = torch.from_numpy(np.arange(features.shape[1]) < lengths[:, None]).to(DEVICE)
        if not self.is_whisper:
            return self.model(values.squeeze(2), attention_mask=mask.long()).last_hidden_state
        # Its own forward pass insists on 30 seconds, and takes no mask.
        model, gelu = self.model, nn.functional.gelu
        values = gelu(model.conv2(gelu(model.conv1(values.mT)) * mask[:, None])).mT
        values = values + model.embed_positions.weight[: values.shape[1]]
        values = nn.functional.dropout(values, model.dropout, model.training)
        mask = create_bidirectional_mask(model.config, values, mask[:, ::2])
        for layer in model.layers:
            values = layer(values, mask)
        return model.layer_norm(values)


class FrozenPeer(Peer):
    def __init__(self, model: transformers.PreTrainedModel, is_bfloat16: bool) -> None:
        super().__init__(model.eval().bfloat16() if is_bfloat16 else model.eval(), is_bfloat16)

    @torch.inference_mode()
    def __call__(self, features: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        return self.encode(features, lengths).float().cpu().numpy()


class TuningPeer(Peer):
    """A linear head, CTC, clipping and AdamW."""

    def __init__(
        self, model: transformers.PreTrainedModel, is_bfloat16: bool, classes: int, rate: float
    ) -> None:
        super().__init__(model.train(), is_bfloat16)
        self.head = nn.Linear(model.config.hidden_size, classes).to(DEVICE)
        parameters = [*self.model.parameters(), *self.head.parameters()]
        self.trainable = [parameter for parameter in parameters if parameter.requires_grad]
        self.optimizer = torch.optim.AdamW(self.trainable, rate, fused=True)

    def __call__(
        self, features: np.ndarray, lengths: np.ndarray, targets: Sequence[np.ndarray]
    ) -> float:
        """`targets` are the labels, the lengths in frames and the lengths in labels."""
        with torch.autocast(DEVICE, torch.bfloat16, enabled=self.is_bfloat16):
            states = self.encode(features, lengths)
        log_probs = self.head(states.float()).log_softmax(2).transpose(0, 1)
        blank = self.head.out_features - 1
        losses = nn.functional.ctc_loss(log_probs, *map(torch.from_numpy, targets), blank, "none")
        self.optimizer.zero_grad()
        losses.mean().backward()
        nn.utils.clip_grad_norm_(self.trainable, 1.0)
        self.optimizer.step()
        return losses.mean().item()
