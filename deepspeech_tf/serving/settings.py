"""The settings of `serve`."""

import re
from dataclasses import dataclass

from deepspeech_tf.decoding.settings import DecoderConfig
from deepspeech_tf.errors import UserError
from deepspeech_tf.inference.settings import MAX_PAUSE_SECONDS, ExportedModelConfig
from deepspeech_tf.settings import setting


@dataclass(frozen=True, kw_only=True)
class ServeConfig(ExportedModelConfig, DecoderConfig):
    """Server."""

    host: str = setting(
        "127.0.0.1", "Address to listen on. 0.0.0.0 lets other machines in.", required=True
    )
    port: int = setting(8000, "Port to listen on. 0 takes a free one.", at_least=0, at_most=65535)
    max_requests: int = setting(
        64, "Most requests held at once, waiting or in work. More are answered 429.", at_least=1
    )
    max_upload_megabytes: float = setting(
        25.0,
        "Largest request or live message, in units of 2^20 bytes. A larger request gets 413.",
        above=0,
    )
    max_audio_seconds: float = setting(
        600.0,
        "Longest audio in a request, or in a live turn that the client commits. A longer request "
        "is answered 413.",
        above=0,
        at_most=14400,
    )
    max_streams: int = setting(
        64, "Most live connections open at once. More are answered 429.", at_least=1
    )
    max_idle_seconds: float = setting(
        60.0, "A live connection that sends nothing for this long is closed.", above=0
    )
    pause_seconds: float = setting(
        0.5,
        "Length of the pause that ends a live turn, unless the client asks for another.",
        at_least=0.1,
        at_most=MAX_PAUSE_SECONDS,
    )
    allowed_origins: tuple[str, ...] = setting(
        (),
        "Other sites whose pages may call the server from a browser (CORS), each written like "
        "https://example.org:8443, or * for all.",
    )

    def _check(self) -> None:
        for origin in self.allowed_origins:
            if not re.fullmatch(r"\*|[a-z][a-z0-9+.-]*://[a-z0-9._:\[\]-]+", origin):
                raise UserError(
                    f"--allowed_origins={origin} is not an origin: write it like "
                    "https://example.org:8443, in lower case and with no path or final slash."
                )
