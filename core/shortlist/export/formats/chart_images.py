"""Charts as SVG and PNG. Their data is inlined, and the renderer is not allowed to fetch any URL."""

import hashlib
import json
import re
from typing import Any

from shortlist.export.formats.chart_renderer import run_conversion
from shortlist.messages.errors import InputError
from shortlist.report.charts.style import Chart, inline_datasets

_FONT_FAMILY = "Helvetica Neue, Helvetica, Arial, Liberation Sans, sans-serif"
_PNG_SCALE = 2.5
# Group 1 is a tag up to an `id` attribute or a `url(#...)` reference, and group 2 is the identifier.
_SVG_ID_PATTERN = re.compile(r'(<[^<>]*?(?: id="|"url\(#))(\w+)')
# The renderer aborts on any of these.
XML_FORBIDDEN_CHARACTERS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
# The characters that take two UTF-16 code units.
_NON_BMP_CHARACTERS = re.compile(r"[\U00010000-\U0010ffff]")


def render_svg_markup(chart: Chart, id_prefix: str = "chart", **size: int) -> str:
    """Render `chart` as SVG, with its element ids renumbered as `id_prefix` followed by "-0", "-1" and so on.

    `size` may override the chart's `width` and `height`.

    Vega's own ids come from a counter that lasts as long as its process. Renumbering makes the output
    deterministic, and distinct prefixes keep the ids unique among the charts of one page.
    """
    new_ids: dict[str, str] = {}

    def renumber_id(match: re.Match[str]) -> str:
        return match[1] + new_ids.setdefault(match[2], f"{id_prefix}-{len(new_ids)}")

    return _SVG_ID_PATTERN.sub(renumber_id, _convert_to_svg(chart, size))


def render_svg(chart: Chart) -> bytes:
    """Return `chart` as an SVG file."""
    return render_svg_markup(chart).encode()


def render_png(chart: Chart) -> bytes:
    """Return `chart` as a PNG file, at `_PNG_SCALE` times its nominal size."""
    return _convert_once(chart, "svg_to_png", _convert_to_svg(chart, {}), scale=_PNG_SCALE)


def _convert_to_svg(chart: Chart, size: dict[str, int]) -> str:
    """Render `chart` on a white background, with the properties in `size` replaced."""
    config = chart.spec.get("config", {}) | {"font": _FONT_FAMILY, "aria": False}
    spec = inline_datasets(chart.spec) | size | {"background": "white", "config": config}
    spec = _replace_characters(XML_FORBIDDEN_CHARACTERS, spec)

    def convert_spec(spec: Any) -> str:
        return _convert_once(chart, "vegalite_to_svg", json.dumps(spec), allowed_base_urls=[])

    try:
        return convert_spec(spec)
    except InputError:  # a subclass of ValueError, for which a retry would not help
        raise
    except ValueError:
        # Vega truncates a long label by UTF-16 code units, and fails if that splits a surrogate pair.
        return convert_spec(_replace_characters(_NON_BMP_CHARACTERS, spec))


def _convert_once(chart: Chart, function_name: str, source: str, **options: Any) -> Any:
    """Apply vl-convert's `function_name` to `source` with `options`, unless the cache of `chart` has the result.

    The key is a digest of `source`, so a chart that a later check changes is rendered again.
    """
    key = (function_name, hashlib.sha256(source.encode()).digest())
    if key not in chart.image_cache:
        chart.image_cache[key] = run_conversion(function_name, source, **options)
    return chart.image_cache[key]


def _replace_characters(pattern: re.Pattern[str], value: Any) -> Any:
    """Replace each match of `pattern` by U+FFFD in every string of the JSON-like `value`, except dict keys."""
    if isinstance(value, dict):
        return {key: _replace_characters(pattern, item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_replace_characters(pattern, item) for item in value]
    return pattern.sub("\ufffd", value) if isinstance(value, str) else value
