"""The shell of every report: one HTML file that needs no network.

A report is a template in ``templates/`` or a paper's folder that extends ``page.html``. All text is
escaped. The template may use ``{{ table(frame) }}``, ``{{ figure(image, caption) }}`` and
``{{ value | number }}``.
"""

import base64
import io
import math
from functools import cache
from numbers import Integral, Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import jinja2
import pandas as pd
from markupsafe import Markup

from simlib import __version__
from simlib.models.spec import in_words
from simlib.store import atomic

if TYPE_CHECKING:
    from matplotlib.figure import Figure

DPI = 130
_SCREENFUL = 24  # rows


class Report(Protocol):
    """A page and its figures, which are drawn only when they are asked for."""

    def figures(self) -> dict[str, "Figure"]: ...

    def page(self, images: dict[str, bytes]) -> str:
        """`images` are the figures as SVG."""


def number(value: Any, digits: int = 3) -> str:
    """A value for reading: `digits` decimals, or that many significant digits if it is tiny."""
    if pd.isna(value):
        return ""
    if isinstance(value, bool) or not isinstance(value, Real):
        return str(value)
    if isinstance(value, Integral):
        return f"{value:,}"
    if 0 < abs(float(value)) < 10**-digits or math.isinf(value):
        return f"{value:.2g}"
    return f"{value:,.{digits if abs(float(value)) < 1000 else 0}f}"


def table(frame: pd.DataFrame, digits: int = 3, limit: int | None = None) -> Markup:
    """The frame without its index, cut to `limit` rows."""
    shown = frame if limit is None else frame.head(limit)
    html = _templates().get_template("table.html")
    return Markup(
        html.render(
            columns=list(frame.columns),
            numeric=[pd.api.types.is_numeric_dtype(dtype) for dtype in frame.dtypes],
            rows=[[number(cell, digits) for cell in row] for row in shown.itertuples(index=False)],
            hidden=len(frame) - len(shown),
        )
    )


def as_text(frame: pd.DataFrame) -> str:
    """The frame for a terminal, cut to a screenful."""
    text = frame.head(_SCREENFUL).map(number).to_string(index=False)
    return text if len(frame) <= _SCREENFUL else f"{text}\nand {len(frame) - _SCREENFUL:,} more rows"


def figure(image: bytes | Path, caption: str = "") -> Markup:
    """An SVG image, or a PNG file that `save_figure` wrote, embedded in the page."""
    kind, data = ("png", image.read_bytes()) if isinstance(image, Path) else ("svg+xml", image)
    html = '<figure><img alt="{0}" src="data:image/{1};base64,{2}"><figcaption>{0}</figcaption></figure>'
    return Markup(html).format(caption, kind, base64.b64encode(data).decode())


def as_svg(drawing: "Figure") -> bytes:
    """The same figure always gives the same bytes."""
    from matplotlib import rc_context

    buffer = io.BytesIO()
    with rc_context({"svg.hashsalt": "threshbreed"}):
        drawing.savefig(buffer, format="svg", dpi=2 * DPI, metadata={"Date": None, "Creator": None})
    return buffer.getvalue()


def save_figure(drawing: "Figure", path: Path) -> Path:
    """Write a PNG file, and an SVG file beside it for print. Returns the first."""
    with atomic(path) as draft, atomic(path.with_suffix(".svg")) as vector:
        drawing.savefig(draft, dpi=DPI)
        drawing.set_layout_engine("none")  # the layout is worked out once
        vector.write_bytes(as_svg(drawing))
    return path


def render(template: str, *, title: str, **context: Any) -> str:
    """The page as text."""
    return _templates().get_template(template).render(title=title, version=__version__, **context)


def section(template: str, **context: Any) -> Markup:
    """A part of a page."""
    return Markup(_templates().get_template(template).render(**context))


def write_page(path: Path, template: str, *, title: str, **context: Any) -> None:
    """Render a template to a file."""
    write_html(path, render(template, title=title, **context))


def write_html(path: Path, html: str) -> None:
    """Write a rendered page."""
    with atomic(path) as draft:
        draft.write_text(html, encoding="utf-8")


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(
            [Path(__file__).with_name("templates"), Path(__file__).parents[1] / "studies"]
        ),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(table=table, figure=figure)
    environment.filters.update(number=number, in_words=in_words)
    return environment
