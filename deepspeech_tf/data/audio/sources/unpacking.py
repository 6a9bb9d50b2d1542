"""Shards whose members cannot be reached one by one are unpacked into the cache, once."""

import logging
from collections.abc import Callable
from typing import IO

from deepspeech_tf.data.audio.recording import AudioError
from deepspeech_tf.errors import UserError
from deepspeech_tf.storage.cache import audio_cache, stamp_of

log = logging.getLogger(__name__)

MAX_MEMBER_BYTES = 1 << 32
_MAX_GROWTH = 50
_ALWAYS_ALLOWED_BYTES = 1 << 27


def require_plausible_size(shard: str, unpacked_bytes: int) -> None:
    """Sound never compresses this well, so the shard is damaged or made to fill the disk."""
    if unpacked_bytes > max(_ALWAYS_ALLOWED_BYTES, _MAX_GROWTH * stamp_of(shard)[1]):
        reason = f"unpacks to over {_MAX_GROWTH} times its size"
        raise AudioError(shard, reason, "if you trust it, store it without compression")


def unpacked(shard: str, kind: str, write: Callable[[IO[bytes]], None]) -> str:
    """The path of the plain tar file that `write` makes of the shard."""

    def announce_and_write(file: IO[bytes]) -> None:
        log.info("Unpacking %s into %s.", shard, audio_cache().folder)
        write(file)

    try:
        return str(audio_cache().copy_of(stamp_of(shard), kind, announce_and_write))
    except AudioError:
        raise
    except UserError as error:
        cause = getattr(error.__cause__, "strerror", None) or error.__cause__
        reason = f"cannot be unpacked into {audio_cache().folder} ({cause})"
        raise AudioError(shard, reason, "set XDG_CACHE_HOME to a folder with room") from None
