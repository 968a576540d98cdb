"""Column transforms: row-wise functions that are applied before the terms, and saved with the model."""

from shortlist.transforms.base import ColumnTransform, TransformSequence
from shortlist.transforms.count_normalization import CountNormalization
from shortlist.transforms.date_parts import DateParts
from shortlist.transforms.derived_columns import DerivedColumn, RowFilter
from shortlist.transforms.one_hot import OneHotMerge
from shortlist.transforms.splitting import NumberPairSplit, OptionListSplit

TRANSFORM_TYPES: dict[str, type[ColumnTransform]] = {
    transform_type.kind: transform_type
    for transform_type in (
        OneHotMerge,
        NumberPairSplit,
        OptionListSplit,
        CountNormalization,
        DerivedColumn,
        RowFilter,
        DateParts,
    )
}


def parse_transforms(saved: list[dict[str, object]]) -> TransformSequence:
    """Load `saved`, the output of `TransformSequence.to_json`."""
    return TransformSequence(tuple(TRANSFORM_TYPES[str(step["kind"])].from_json(step) for step in saved))
