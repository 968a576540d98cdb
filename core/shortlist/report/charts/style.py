"""Shared chart styles and encodings, and the conversion of Altair layers to a Vega-Lite spec.

Field names are fixed, and the user's column names occur only as values, because Vega parses `a.b` in a field name as a
nested path. In a chart that is drawn many times, pass `alt.Y("low:Q")` rather than `y="low:Q"`: for each string,
Altair hashes the schemas of all its classes.
"""

import math
from collections.abc import Callable, Collection, Hashable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from shortlist.utils.arrays import FloatArray

type ChartSpec = dict[str, Any]  # a Vega-Lite spec whose `datasets` are DataFrames

# Mid-tones, which have enough contrast on both the light and the dark theme.
BLUE = "#3b82c4"
ORANGE = "#dd8419"
GREEN = "#2a9d75"
RED = "#d6566a"
PURPLE = "#9470cf"
GREY = "#8a909a"
PALETTE = (BLUE, ORANGE, GREEN, RED, PURPLE, "#2aa9bd", "#b09a24", "#cf6fb5")
DASHED = [5, 4]
BAR_STYLE: dict[str, Any] = {"cornerRadiusEnd": 3, "height": {"band": 0.7}}
MAX_CHART_ROWS = 30
SORT_BY_ROW_ORDER = {"field": "order", "op": "min"}  # `attach_datasets` adds the `order` field
AXIS_HEIGHT_PIXELS = 58

_LEGEND_HEIGHT_PIXELS = 28
_ROW_HEIGHT_PIXELS = 28
_COMPACT_ROW_HEIGHT_PIXELS = 21
_MAX_FULL_HEIGHT_ROWS = 12
_MAX_LABELED_DECADES = 7
_MAX_FLOAT_EXPONENT = 307
_NOMINAL_FIELDS = ("name", "kind", "text")
_DEFAULT_PROPERTIES = {
    "width": 620,
    "height": 320,
    "autosize": {"type": "fit", "contains": "padding"},
    "padding": {"left": 4, "top": 6, "right": 12, "bottom": 4},
    "config": {
        "view": {"stroke": None},
        "axis": {"gridColor": GREY, "gridOpacity": 0.18, "titleFontWeight": "normal", "titlePadding": 8},
        "axisQuantitative": {"tickCount": 6},
        "legend": {"orient": "bottom", "labelLimit": 170, "offset": 8, "padding": 0},
        "circle": {"opacity": 1},
    },
}


@dataclass(frozen=True)
class Chart:
    """A chart's title and caption, with a function that builds its spec on demand.

    Attributes:
        image_cache: The images rendered so far. The charts of one analysis share it.
        is_full_page: Whether its text is legible only at full size, so that a document may give it a whole page.
    """

    title: str
    caption: str
    build_spec: Callable[[], ChartSpec]
    image_cache: dict[Hashable, Any] = field(default_factory=dict, compare=False, repr=False)
    is_full_page: bool = False

    @cached_property
    def spec(self) -> ChartSpec:
        """The result of calling `build_spec`."""
        return self.build_spec()


def build_layered_spec(*layers: alt.Chart, **properties: Any) -> ChartSpec:
    """Combine `layers` on shared axes. `properties` override the defaults; width and height include axes and legend.

    Each layer's DataFrame becomes a named dataset (`rows0`, `rows1`, ...), so Altair never serializes it and the
    browser can replace the rows without rebuilding the chart. Encodings must therefore state their field types. Schema
    validation is slow, so only the tests run it.
    """
    datasets = {}
    dataset_names: dict[int, str] = {}  # by the `id` of the DataFrame
    copied_layers = [layer.copy(deep=False) for layer in layers]
    for layer in copied_layers:
        if isinstance(layer.data, pd.DataFrame):
            name = dataset_names.setdefault(id(layer.data), f"rows{len(dataset_names)}")
            datasets[name] = layer.data
            layer.data = alt.NamedData(name)
    spec = alt.layer(*copied_layers, **_DEFAULT_PROPERTIES | properties).to_dict(validate=False)
    return attach_datasets(spec, **datasets)


def attach_datasets(spec: ChartSpec, **datasets: pd.DataFrame) -> ChartSpec:
    """Return a copy of `spec` with `datasets` added or replaced.

    Each dataset gets an `order` column, which preserves its row order when the browser updates a chart in place.
    """
    numbered = {name: rows.reset_index(drop=True).reset_index(names="order") for name, rows in datasets.items()}
    return spec | {"datasets": spec.get("datasets", {}) | numbered}


def inline_datasets(spec: ChartSpec) -> ChartSpec:
    """Return a JSON-serializable copy of `spec`, with datasets as lists of records and non-finite values as None."""

    def replace_non_finite(value: Any) -> Any:
        return None if isinstance(value, float) and not math.isfinite(value) else value

    records = {}
    for name, rows in spec["datasets"].items():
        fields = rows.columns.tolist()
        values_by_row = rows.to_numpy(object, na_value=None).tolist()
        records[name] = [dict(zip(fields, map(replace_non_finite, values), strict=True)) for values in values_by_row]
    return spec | {"datasets": records}


def _choose_tick_mantissas(decade_count: float) -> tuple[float, ...]:
    """Return the tick positions within one decade, for a log axis that spans `decade_count` decades."""
    if decade_count > 3:
        return (1,)
    if decade_count > 1.6:
        return (1, 3)
    if decade_count > 0.7:
        return (1, 2, 5)
    return (1, 1.5, 2, 3, 5, 7)


def build_log_scale(low: float, high: float, *, grid: bool = False) -> dict[str, Any]:
    """Return the `axis` and `scale` keywords of a logarithmic `alt.X` or `alt.Y` from `low` to `high`.

    The axis has grid lines if `grid`.
    """
    decade_count = np.log10(high) - np.log10(low)
    stride = 1 + decade_count // _MAX_LABELED_DECADES
    exponents = np.arange(np.log10(low) // stride * stride, min(np.log10(high) + 1, _MAX_FLOAT_EXPONENT), stride)
    mantissas = _choose_tick_mantissas(decade_count)
    candidate_ticks = [float(mantissa * 10**exponent) for exponent in exponents for mantissa in mantissas]
    ticks = [tick for tick in candidate_ticks if low <= tick <= high]

    tick_options = {"values": ticks, "tickCount": 12} if len(ticks) > 2 else {"tickCount": 5}
    needs_scientific_notation = low < 1e-6 or high > 1e8
    axis = {"format": "~e" if needs_scientific_notation else ",~r", "grid": grid, **tick_options}
    return {"axis": axis, "scale": {"type": "log", "domain": [low, high], "nice": False}}


def build_lambda_axis(lambdas: FloatArray, field: str = "lambda") -> alt.X:
    """Return a logarithmic x encoding of `field` that spans `lambdas`, which must be positive."""
    log_scale = build_log_scale(float(lambdas.min()), float(lambdas.max()))
    return alt.X(f"{field}:Q", title="λ (stronger penalty →)", **log_scale)


def build_name_axis(max_label_pixels: int = 220) -> alt.Y:
    """Return a y encoding of the `name` field in row order, with labels truncated at `max_label_pixels`."""
    axis = {
        "labelLimit": max_label_pixels,
        "ticks": False,
        "domain": False,
        "labelPadding": 8,
        "labelOverlap": False,
        "labelFlush": False,
    }
    return alt.Y("name:N", sort=SORT_BY_ROW_ORDER, title=None, axis=axis)


def compute_chart_height(row_count: int, has_legend: bool = True) -> int:
    """Return the height in pixels of a chart with `row_count` named rows, plus a legend if `has_legend`."""
    row_height = _ROW_HEIGHT_PIXELS if row_count <= _MAX_FULL_HEIGHT_ROWS else _COMPACT_ROW_HEIGHT_PIXELS
    legend_height = _LEGEND_HEIGHT_PIXELS if has_legend else 0
    return AXIS_HEIGHT_PIXELS + legend_height + row_height * row_count


def build_color_encoding(
    field: str, colors: Mapping[str, str], present_values: Collection[str] | None = None, **legend_options: Any
) -> alt.Color:
    """Return a color encoding of `field` with fixed `colors` by value, limited to `present_values` if given.

    `legend_options` are Vega-Lite legend properties.
    """
    if present_values is not None:
        value_set = set(present_values)
        colors = {value: color for value, color in colors.items() if value in value_set}
    scale = {"domain": list(colors), "range": list(colors.values())}
    return alt.Color(f"{field}:N", scale=scale, legend={"title": None, **legend_options})


def build_tooltips(**titles: str) -> list[alt.Tooltip]:
    """Return a tooltip for each field in `titles`. Those in `_NOMINAL_FIELDS` are text, and the others numeric."""
    return [
        alt.Tooltip(f"{field}:N", title=title)
        if field in _NOMINAL_FIELDS
        else alt.Tooltip(f"{field}:Q", title=title, format=",.4~r")
        for field, title in titles.items()
    ]


def build_reference_line(channel: str, position: float, color: str = GREY, **mark_options: Any) -> alt.Chart:
    """Return a rule in `color` across the chart at `position` on `channel`, which is "x" or "y".

    `mark_options` are passed to `mark_rule`.
    """
    rule = alt.Chart(pd.DataFrame({"position": [float(position)]})).mark_rule(color=color, **mark_options)
    return rule.encode({"x": alt.X, "y": alt.Y}[channel]("position:Q"))


def build_identity_line(low: float, high: float) -> alt.Chart:
    """Return the dashed line y = x from `low` to `high`."""
    endpoints = alt.Chart(pd.DataFrame({"position": [float(low), float(high)]}))
    return endpoints.mark_line(color=GREY, strokeDash=DASHED, strokeWidth=1).encode(x="position:Q", y="position:Q")


def add_standard_error_bounds(rows: pd.DataFrame, field: str = "mean") -> pd.DataFrame:
    """Return `rows` with columns `low` and `high`, which are `field` minus and plus the `se` column."""
    return rows.assign(low=rows[field] - rows["se"], high=rows[field] + rows["se"])


def choose_evenly_spaced_indices(length: int, count: int) -> np.ndarray:
    """Return up to `count` distinct, evenly spaced indices from 0 to `length` - 1 inclusive."""
    return np.unique(np.linspace(0, length - 1, count).round().astype(int))
