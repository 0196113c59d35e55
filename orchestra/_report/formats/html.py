"""A result as one page that needs no script and no network."""

from __future__ import annotations

import itertools
from importlib import resources

import jinja2
from markupsafe import Markup

from orchestra._report.content.outline import outline
from orchestra._report.document import Chart, printable
from orchestra._report.formats import svg
from orchestra._result.run import Result


def render(result: Result) -> str:
    numbers = itertools.count()

    def draw(chart: Chart) -> Markup:
        return Markup(svg.draw(chart, salt=str(next(numbers))))

    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["kind"] = lambda value: type(value).__name__
    template = (resources.files(__package__) / "page.html").read_text(encoding="utf-8")
    page = environment.from_string(template).render(document=outline(result), draw=draw, colour=svg.colour)
    return printable(page)
