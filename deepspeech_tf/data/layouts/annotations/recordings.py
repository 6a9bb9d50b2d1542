"""Which recording an annotation file is about. Its link is often stale, and most have none."""

import collections
import functools
import os
import re
import time
import unicodedata
from collections.abc import Iterator, Sequence

from deepspeech_tf.data.layouts.annotations.document import Link
from deepspeech_tf.data.layouts.paths import AUDIO_SUFFIXES

_MEDIA_FOLDERS = ("audio", "wav", "wavs", "sph", "flac", "mp3", "media", "recordings", "video")
# What follows the recording's name in talk.en.srt, talk.wav.eaf or talk_labels.txt.
_ADDITION = re.compile(r"(\.[A-Za-z][\w-]*|[-_ ]labels?)$")
# A folder's times move in ticks, so a change within this long of the last may not show in them.
_CLOCK_TICK_SECONDS = 0.015


def name_key(name: str) -> str:
    """Alike for names that differ only in how their accents are stored."""
    return unicodedata.normalize("NFC", name)


def recording_names(file: str) -> list[str]:
    """The names, with or without a suffix, that the recording beside `file` may have."""
    stem = name_key(os.path.splitext(os.path.basename(file))[0])
    return list(dict.fromkeys([stem, _ADDITION.sub("", stem)]))


class Listing:
    """The files of one folder."""

    def __init__(self, folder: str, names: Sequence[str]) -> None:
        self._folder, self._names = folder, names

    @functools.cached_property
    def recordings(self) -> dict[str, str]:
        """The recordings by name, and by stem. Of several with one stem, the best format wins."""
        names = sorted(filter(is_recording, self._names), key=lambda n: (_rank(n), n), reverse=True)
        return {
            name_key(key): os.path.join(self._folder, name)
            for name in names
            for key in (name, os.path.splitext(name)[0])
        }

    @functools.cached_property
    def companions(self) -> dict[str, list[str]]:
        """The names of the other files, by each name that their recording may have."""
        found = collections.defaultdict(list)
        for name in self._names:
            for key in () if is_recording(name) else recording_names(name):
                found[key].append(name)
        return dict(found)


def list_folder(folder: str) -> Listing:
    """Lists a folder again only if it changed, as each of its files may be named as a corpus."""
    try:
        stat = os.stat(folder)
        now = time.time()
        is_settled = abs(now - stat.st_mtime) > _CLOCK_TICK_SECONDS
        return _list(folder, stat.st_ino, stat.st_mtime_ns, stat.st_ctime_ns, is_settled or now)
    except OSError:
        return Listing(folder, [])


@functools.lru_cache(maxsize=256)
def _list(folder: str, *_version: float) -> Listing:
    return Listing(folder, os.listdir(folder))


class RecordingFinder:
    """Looks at each folder once, however many annotations look in it."""

    def __init__(self) -> None:
        self._listings: dict[str, dict[str, str]] = {}

    def of(self, file: str, links: Sequence[Link] = ()) -> tuple[str, float]:
        """The recording's path, or where it was expected, and its time at the annotation's 0."""
        folder = os.path.dirname(os.path.abspath(file))
        first = links[0] if links else Link([])
        if path := self.linked(file, first):
            return path, first.origin
        # A later link may be to another story, so the file's own name comes before it.
        if path := self._nearby(folder, _names_of(first, recording_names(file))):
            name = name_key(os.path.basename(path))
            its = (k for n in (name, os.path.splitext(name)[0]) for k in links if n in _names_of(k))
            return path, next(its, first).origin
        for link in links[1:]:
            if path := self.linked(file, link) or self._nearby(folder, _names_of(link)):
                return path, link.origin
        name = _names_of(first, recording_names(file))[0]
        return os.path.join(folder, name if first.paths else f"{name}.wav"), first.origin

    def linked(self, file: str, link: Link) -> str | None:
        paths = (os.path.join(os.path.dirname(os.path.abspath(file)), p) for p in link.paths)
        return next(map(os.path.normpath, filter(os.path.isfile, paths)), None)

    def named(self, file: str, name: str) -> str:
        """The recording that a line of `file` names, or where it was expected."""
        folder = os.path.dirname(os.path.abspath(file))
        return self._nearby(folder, [name_key(name)]) or os.path.join(folder, name)

    def _nearby(self, folder: str, names: Sequence[str]) -> str | None:
        found = (self._listing(place).get(name) for place in _places(folder) for name in names)
        return next(filter(None, found), None)

    def _listing(self, folder: str) -> dict[str, str]:
        if folder not in self._listings:
            self._listings[folder] = list_folder(folder).recordings
        return self._listings[folder]


def _names_of(link: Link, others: Sequence[str] = ()) -> list[str]:
    """The link's own name is the surest sign, but a recording may have been converted since."""
    names = [*(name_key(os.path.basename(path)) for path in link.paths), *others]
    return names + [os.path.splitext(name)[0] for name in names if link.paths]


def is_recording(name: str) -> bool:
    return os.path.splitext(name)[1].lower() in AUDIO_SUFFIXES


def _rank(name: str) -> int:
    return AUDIO_SUFFIXES.index(os.path.splitext(name)[1].lower())


def _places(folder: str) -> Iterator[str]:
    """The folder; then audio/ in it or beside it; then audio/day1 for annotations/day1."""
    parent, name = os.path.split(folder)
    yield folder
    for above, below in ((folder, ""), (os.path.dirname(parent), name), (parent, "")):
        for media in _MEDIA_FOLDERS:
            for spelling in (media, media.title()):
                yield os.path.normpath(os.path.join(above, spelling, below))
