"""The templates of the HTML pages that commands write. They keep users' text as text."""

import unicodedata

import jinja2


def direction(text: str) -> str:
    """By most of its words. A browser would go by the first, which may be a foreign name."""
    kinds = [{*map(unicodedata.bidirectional, word)} & {"L", "R", "AL"} for word in text.split()]
    right_to_left = sum(bool(kind - {"L"}) for kind in kinds)
    return "rtl" if right_to_left and 2 * right_to_left >= sum(map(bool, kinds)) else "ltr"


TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("deepspeech_tf", ""),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
)
TEMPLATES.filters["direction"] = direction
