"""Sets up the templates of a page, so that text from outside stays text."""

from importlib import resources

import jinja2

from superpod.output import drawing
from superpod.output.text import one_line
from superpod.output.wording import counted


def _printable(value: object) -> object:
    """Put text on one line. A macro's result is markup, whose parts have passed here already."""
    return one_line(value) if isinstance(value, str) and not hasattr(value, "__html__") else value


def environment(package: str, folder: str = ".") -> jinja2.Environment:
    """Load the templates of this package. They may import `drawing.html` and its style sheet."""
    places = resources.files(package) / folder, resources.files("superpod.output")

    def source(name: str) -> str | None:
        files = (place / name for place in places)
        return next((file.read_text(encoding="utf-8") for file in files if file.is_file()), None)

    made = jinja2.Environment(
        loader=jinja2.FunctionLoader(source),
        autoescape=True,
        finalize=_printable,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    made.globals["layout"] = drawing
    made.filters["counted"] = counted
    return made
