"""One training step in PyTorch, on packed sequences or on padded ones."""

import torch
from torch import nn
from torch.nn.utils import rnn

from deepspeech_tf import TrainConfig
from deepspeech_tf.loading.batches import Batch
from deepspeech_tf.training.resolver import choose_encoder

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def convolutions(config: TrainConfig, input_size: int = 0) -> tuple[nn.Sequential, int]:
    """The subsampling, and the size of a frame after it."""
    is_2d = config.convolutions[0].frequency_kernel is not None
    input_size = input_size or config.feature_size
    frequencies, channels = (input_size, 1) if is_2d else (1, input_size)
    conv_type, norm_type = (nn.Conv2d, nn.BatchNorm2d) if is_2d else (nn.Conv1d, nn.BatchNorm1d)
    front = nn.Sequential()
    for shape in config.convolutions:
        kernel = (shape.frequency_kernel, shape.time_kernel)[not is_2d :]
        stride = (shape.frequency_stride, shape.time_stride)[not is_2d :]
        padding = tuple(size // 2 for size in kernel)
        conv = conv_type(channels, config.conv_channels, kernel, stride, padding, bias=False)
        frequencies, channels = -(-frequencies // shape.frequency_stride), config.conv_channels
        front.extend([conv, norm_type(channels), nn.Hardtanh(0, config.relu_clip)])
    return front, frequencies * channels


class Model(nn.Module):
    def __init__(
        self, config: TrainConfig, classes: int, packed: bool, input_size: int = 0
    ) -> None:
        super().__init__()
        self.config, self.packed = config, packed
        self.is_2d = config.convolutions[0].frequency_kernel is not None
        self.front, size = convolutions(config, input_size)
        self.layers, self.norms = nn.ModuleList(), nn.ModuleList()
        for _ in range(config.rnn_layers):
            layer = getattr(nn, config.rnn_type.upper())(size, config.n_hidden, bidirectional=True)
            for name, parameter in layer.named_parameters():
                # Its second LSTM bias is redundant, and would make the parameter counts differ.
                parameter.requires_grad = config.rnn_type == "gru" or "bias_hh" not in name
            size = 2 * config.n_hidden
            self.layers.append(layer)
            self.norms.append(nn.BatchNorm1d(size))
        self.dropout, self.head = nn.Dropout(config.dropout_rate), nn.Linear(size, classes)

    def forward(self, features: torch.Tensor, frames: torch.Tensor) -> torch.Tensor:
        values = features.transpose(1, 2)
        values = self.front(values[:, None] if self.is_2d else values)
        values = self.dropout(values.flatten(1, -2).permute(2, 0, 1).contiguous())
        for layer, norm in zip(self.layers, self.norms, strict=True):
            if self.packed:
                outputs, _ = layer(rnn.pack_padded_sequence(values, frames, enforce_sorted=False))
                outputs, _ = rnn.pad_packed_sequence(outputs)
            else:
                outputs, _ = layer(values)
            outputs = self.dropout(norm(outputs.flatten(0, 1)).view_as(outputs))
            is_residual = self.config.residual and outputs.shape == values.shape
            values = values + outputs if is_residual else outputs
        return self.head(values).log_softmax(2)


class PyTorchTrainer:
    def __init__(
        self, config: TrainConfig, model: nn.Module, classes: int, batches: list[Batch]
    ) -> None:
        self.config, self.blank = config, classes - 1
        self.model = model.to(DEVICE)
        self.trainable = [p for p in self.model.parameters() if p.requires_grad]
        self.parameters = sum(parameter.numel() for parameter in self.trainable)
        self.optimizer = torch.optim.AdamW(self.trainable, config.learning_rate, fused=True)
        stride = choose_encoder(config).frame_samples // config.hop_samples if batches else 1
        self.batches = [
            (
                torch.from_numpy(batch.inputs).to(DEVICE),
                torch.from_numpy(-(-batch.lengths // stride)),
                *map(torch.from_numpy, batch.labels["characters"]),
            )
            for batch in batches
        ]

    def step(self, batch: int) -> float:
        return self.update(*self.batches[batch])

    def update(
        self,
        features: torch.Tensor,
        frames: torch.Tensor,
        labels: torch.Tensor,
        lengths: torch.Tensor,
    ) -> float:
        log_probs = self.model(features, frames)
        losses = nn.functional.ctc_loss(
            log_probs, labels.to(DEVICE), frames, lengths, self.blank, "none"
        )
        self.optimizer.zero_grad()
        losses.mean().backward()
        nn.utils.clip_grad_norm_(self.trainable, self.config.max_grad_norm)
        self.optimizer.step()
        return losses.mean().item()
