"""One training step of torchaudio's Conformer, with our subsampling, heads and update.

It has no positional encoding, which spares it some of our work.
"""

import torch
from torch import nn
from torchaudio.models import Conformer

from baselines.with_pytorch import DEVICE, PyTorchTrainer, convolutions
from deepspeech_tf import TrainConfig
from deepspeech_tf.loading.batches import Batch


class Model(nn.Module):
    def __init__(self, config: TrainConfig, classes: int, precision: torch.dtype) -> None:
        super().__init__()
        self.front, size = convolutions(config)
        self.precision, width = precision, config.conformer_width
        self.projection, self.dropout = nn.Linear(size, width), nn.Dropout(config.dropout_rate)
        shape = config.attention_heads, 4 * width, config.conformer_layers, config.conformer_kernel
        self.conformer, self.head = Conformer(width, *shape), nn.Linear(width, classes)
        # We drop the output of each of a layer's four parts, and nothing inside them.
        for layer in self.conformer.conformer_layers:
            for part in (layer.ffn1, layer.conv_module, layer.ffn2):
                part.sequential[-1].p = config.dropout_rate
            layer.self_attn_dropout.p = config.dropout_rate

    def forward(self, features: torch.Tensor, frames: torch.Tensor) -> torch.Tensor:
        with torch.autocast(DEVICE, self.precision, enabled=self.precision != torch.float32):
            values = self.projection(self.front(features.transpose(1, 2)).transpose(1, 2))
            values, _ = self.conformer(self.dropout(values), frames.to(DEVICE))
        return self.head(values.float()).transpose(0, 1).log_softmax(2)


def torchaudio_trainer(
    config: TrainConfig, classes: int, batches: list[Batch], precision: torch.dtype
) -> PyTorchTrainer:
    return PyTorchTrainer(config, Model(config, classes, precision), classes, batches)
