"""A chart is rendered once for all the files that need it, and again only if it has changed."""

from dataclasses import replace

import pytest

from shortlist.export.formats import chart_images
from shortlist.report.charts.catalog import build_charts


@pytest.fixture
def conversions(monkeypatch):
    """The names of the vl-convert functions that are called. Each returns its input."""
    function_names = []

    def record_conversion(function_name, source, **options):
        function_names.append(function_name)
        return source

    monkeypatch.setattr(chart_images, "run_conversion", record_conversion)
    return function_names


def test_svg_and_png_share_one_layout_across_exports(uncached_result, conversions):
    for render_image in (chart_images.render_svg, chart_images.render_png) * 2:
        render_image(build_charts(uncached_result.analysis, ["coefficients"])["coefficients"])
    assert conversions == ["vegalite_to_svg", "svg_to_png"]


def test_chart_with_other_data_or_size_is_rendered_again(uncached_result, conversions):
    chart = build_charts(uncached_result.analysis, ["coefficients"])["coefficients"]
    first_rows = {name: rows.head(1) for name, rows in chart.spec["datasets"].items()}
    changed_chart = replace(chart, build_spec=lambda: chart.spec | {"datasets": first_rows})
    markups = {
        chart_images.render_svg_markup(chart),
        chart_images.render_svg_markup(changed_chart),
        chart_images.render_svg_markup(chart, width=100),
    }
    assert len(markups) == 3
