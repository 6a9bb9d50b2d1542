"""The settings of the Conformer encoder. They are stored with every checkpoint and export."""

from dataclasses import dataclass

from deepspeech_tf.encoders.spectral import SpectralEncoderConfig
from deepspeech_tf.errors import UserError
from deepspeech_tf.settings import Needs, Settings, setting

# Attention's memory grows with the square of the length.
_WINDOW_SECONDS = 30


@dataclass(frozen=True, kw_only=True)
class ConformerLayersConfig(Settings):
    """Conformer layers."""

    _needs = Needs("--encoder=conformer", lambda c: not c.pretrained and c.encoder == "conformer")

    conformer_layers: int = setting(6, "Number of Conformer layers.", at_least=1, at_most=64)
    conformer_width: int = setting(
        144, "Their width. The feed-forward parts are four times as wide.", at_least=1
    )
    conformer_kernel: int = setting(
        15, "Frames that each layer's depthwise convolution spans.", at_least=1, at_most=255
    )
    attention_heads: int = setting(4, "Heads of each layer's self-attention.", at_least=1)
    attention_chunk_frames: int = setting(
        0,
        "Limit the context for streaming: no frame attends past the end of its chunk of so many "
        f"output frames. With 0, attention spans the clip, {_WINDOW_SECONDS} s at a time.",
        at_least=0,
        at_most=1000,
    )
    attention_past_chunks: int = setting(
        4,
        "Earlier chunks that attention also spans.",
        at_least=0,
        at_most=64,
        needs=Needs("--attention_chunk_frames", lambda c: c.attention_chunk_frames),
    )

    def _check(self) -> None:
        if self.conformer_width % (2 * self.attention_heads):
            raise UserError(
                f"--conformer_width={self.conformer_width} must be a multiple of twice "
                f"--attention_heads={self.attention_heads}: change one of them."
            )


@dataclass(frozen=True, kw_only=True)
class ConformerConfig(ConformerLayersConfig, SpectralEncoderConfig):
    """Convolutional subsampling, and then Conformer layers."""

    name = "conformer"
    flags = ConformerLayersConfig
    depth_flag = "conformer_layers"
    gains_from_onednn = True

    @property
    def is_one_way(self) -> bool:
        return self.attention_chunk_frames > 0

    @property
    def chunk_frames(self) -> int:
        return self.attention_chunk_frames or max(round(_WINDOW_SECONDS / self.frame_seconds), 1)

    @property
    def past_chunks(self) -> int:
        return self.attention_past_chunks if self.is_one_way else 0
