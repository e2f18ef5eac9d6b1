"""A report as people read it, and its form as one HTML file that fetches nothing and runs no script."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec import Struct

from fsc_orchestration.errors import UserError

_COLOURS = ("#3b6ea5", "#c8442f", "#b9c3cf")
_INK, _FONT = "#39424e", "system-ui, sans-serif"
_MOST_DATES = 5


class Headline(Struct, frozen=True):
    label: str
    value: str
    remark: str
    before: str = ""


class Chart(Struct, frozen=True):
    title: str
    labels: Sequence[str]
    series: Mapping[str, Sequence[float]]
    is_ranking: bool = False
    """Bars that lie side by side, in place of a stacked column for each day."""


class Section(Struct, frozen=True, kw_only=True):
    title: str
    note: str
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    chart: Chart | None = None


class Page(Struct, frozen=True, kw_only=True):
    title: str
    period: str
    headlines: Sequence[Headline]
    charts: Sequence[Chart] = ()
    sections: Sequence[Section]


def write_html(page: Page, file: Path) -> None:
    # Imported here, as in _draw, because a report in the terminal needs neither.
    from jinja2 import Environment, PackageLoader, StrictUndefined

    loader = PackageLoader("fsc_orchestration.report", ".")
    template = Environment(loader=loader, autoescape=True, undefined=StrictUndefined).get_template(
        "page.html"
    )
    try:
        file.write_text(template.render(page=page, draw=_draw), encoding="utf-8")
    except OSError as error:
        raise UserError(f"--out: {file} cannot be written. {error.strerror}.") from None


def _draw(chart: Chart) -> str:
    """Give an image's address. Inside an image, nothing in a workflow's name can act on the page."""
    import pygal

    sizes = dict.fromkeys(("label_font_size", "major_label_font_size", "legend_font_size"), 13)
    inks = dict.fromkeys(("foreground", "foreground_strong"), _INK)
    style = pygal.style.Style(
        background="transparent",
        plot_background="transparent",
        foreground_subtle="#d5dae1",
        guide_stroke_color="#d5dae1",
        major_guide_stroke_color="#d5dae1",
        colors=_COLOURS[::2] if chart.is_ranking else _COLOURS,
        font_family=_FONT,
        opacity=1,
        **sizes,
        **inks,
    )
    common = {"style": style, "js": [], "show_legend": len(chart.series) > 1, "legend_at_bottom": True}
    if chart.is_ranking:
        height = 90 + len(chart.labels) * 16 * (1 + len(chart.series))
        drawn = pygal.HorizontalBar(width=900, height=height, truncate_label=60, **common)
    else:
        drawn = pygal.StackedBar(
            width=400,
            height=260,
            truncate_label=-1,
            max_scale=6,
            min_scale=2,
            show_minor_x_labels=False,
            **common,
        )
        drawn.x_labels_major = list(chart.labels[:: -(-len(chart.labels) // _MOST_DATES)])
    order = -1 if chart.is_ranking else 1  # Its first bar is drawn at the bottom.
    drawn.x_labels = list(chart.labels[::order])
    for name, values in chart.series.items():
        drawn.add(name, list(values[::order]))
    return str(drawn.render_data_uri())
