"""report.html: one self-contained, printable file, whose size does not grow with the size of the table."""

from importlib.resources import files

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from shortlist.export.formats.chart_images import render_svg_markup
from shortlist.export.outline import Outline, build_outline
from shortlist.messages.errors import InputError
from shortlist.persistence.recipe import get_library_versions
from shortlist.report.blocks import BulletList, ChartRow, MetricTiles, ReportTable, TextBlock, span_column_groups
from shortlist.report.charts.catalog import Chart, build_charts
from shortlist.report.check_results import CheckResults
from shortlist.report.column_formats import BADGE_COLORS
from shortlist.utils.threads import map_in_threads

MAX_BULLETS = 40
_HALF_WIDTH_CHART_SIZE = {"width": 335, "height": 240}
# The template chooses a block's macro by these names.
_BLOCK_KINDS = {
    TextBlock: "text",
    BulletList: "bullets",
    MetricTiles: "tiles",
    ChartRow: "charts",
    ReportTable: "table",
}


def render_html_report(checks: CheckResults) -> bytes:
    """Return report.html for the analysis and completed `checks`, with the CSS and the SVG charts inline."""
    outline = build_outline(checks)
    figures_by_row = _render_chart_rows(checks, outline)
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    page = environment.from_string(_read_resource("report.html.jinja")).render(
        stylesheet=Markup(_read_resource("report.css")),
        outline=outline,
        get_figures=lambda block: figures_by_row[id(block)],
        span_column_groups=span_column_groups,
        get_block_kind=lambda block: _BLOCK_KINDS[type(block)],
        badge_colors=BADGE_COLORS,
        max_bullets=MAX_BULLETS,
        version=get_library_versions().get("shortlist", ""),
    )
    return page.encode(errors="replace")


def _render_chart_rows(checks: CheckResults, outline: Outline) -> dict[int, list[tuple[Chart, str]]]:
    """Render each chart of `outline` once, from `checks`. Return charts and their markup by the `id` of their row."""
    rows = [block for section in outline.sections for block in section.blocks if isinstance(block, ChartRow)]
    charts: dict[str, Chart] = {}
    stems_by_row: dict[int, list[str]] = {}
    for row in rows:
        row_charts = row.filter_charts(build_charts(checks.analysis, row.names))
        stems_by_row[id(row)] = [stem for stem in row_charts if stem not in charts]
        charts |= row_charts

    paired_stems = {stem for stems in stems_by_row.values() if len(stems) > 1 for stem in stems}
    # Threads let one chart's spec be built while a worker process renders another.
    markups = map_in_threads(lambda stem: _render_chart(charts[stem], stem, stem in paired_stems), charts)
    markup_by_stem = dict(zip(charts, markups, strict=True))
    return {key: [(charts[stem], markup_by_stem[stem]) for stem in stems] for key, stems in stems_by_row.items()}


def _read_resource(name: str) -> str:
    """Return the text of the file `name` in this package."""
    return (files("shortlist.export.formats") / name).read_text(encoding="utf-8")


def _render_chart(chart: Chart, name: str, is_half_width: bool) -> str:
    """Return `chart` as SVG markup with ids prefixed by `name`, or the error message if it cannot be rendered.

    If `is_half_width`, the chart is resized to `_HALF_WIDTH_CHART_SIZE`.
    """
    size = _HALF_WIDTH_CHART_SIZE if is_half_width else {}
    try:
        return Markup(render_svg_markup(chart, name, **size))
    except InputError as error:
        return str(error)
