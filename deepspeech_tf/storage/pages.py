"""The templates of the HTML pages that commands write. They keep users' text as text."""

import jinja2

TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("deepspeech_tf", ""),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
)
