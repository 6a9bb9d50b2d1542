"""NeMo's tarred corpora: the text is in a manifest, whose rows each name a shard by number."""

import os
import re

# Rows that share a recording name it a.wav, a-sub1.wav and so on, but only a.wav is stored.
_REPEAT = re.compile(r"-sub\d+(?=\.\w+$)")


def in_nemo_shard(manifest: str, shard_id: str, name: str) -> str:
    """The reference to a row's audio, or `name` itself if there is no such shard."""
    shard = _find_shard(os.path.dirname(os.path.abspath(manifest)), shard_id)
    return f"{shard}#{_REPEAT.sub('', name)}" if shard and name else name


def _find_shard(folder: str, shard_id: str) -> str | None:
    # The manifests of single shards lie in a subfolder.
    for place in (folder, os.path.dirname(folder)):
        shard = os.path.join(place, f"audio_{shard_id}.tar")
        if shard_id.isdecimal() and os.path.isfile(shard):
            return shard
    return None
