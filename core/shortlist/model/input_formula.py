"""The formula of one input column: the cells that the reader treats as missing become missing."""

import numpy as np
import pyarrow as pa

from shortlist.formula.builder import FormulaBuilder, TypedNode
from shortlist.formula.nodes import MISSING, Input, Node, call, choose, combine_conditions, propagate_missing
from shortlist.io.options import ReadOptions
from shortlist.io.types.dates import REAL_DATE_START, REAL_DATE_STOP, parse_dates
from shortlist.io.types.levels import normalize_level
from shortlist.io.types.numbers import UNIVERSAL_MISSING_TOKENS, parse_missing_codes
from shortlist.terms.level_formulas import mask_codes, to_epoch_days


def add_input(builder: FormulaBuilder, node: Input, missing_codes: tuple[str, ...], options: ReadOptions) -> None:
    """Add the column `node` to `builder`, without `missing_codes` or the placeholders that `options` learned."""
    name = node.name
    cell = builder.add_step(name, node)
    if node.column_type == "number":
        learned_codes = (options.learned or {}).get(f"missing_code:{name}", "").split()
        codes = map(float, parse_missing_codes((*missing_codes, *learned_codes)))
        builder.set_column(name, mask_codes(TypedNode(cell), codes))
        return
    if node.column_type == "date":
        tests = _list_placeholder_tests(name, cell, options)
        missing_dates = parse_dates(pa.array(missing_codes, pa.string())).day_first
        tests += [call("=", cell, to_epoch_days(date)) for date in missing_dates if not np.isnat(date)]
    else:
        tests = [call("in", cell, *UNIVERSAL_MISSING_TOKENS)] if node.column_type == "category" else []
        if missing_codes:
            tests.append(call("in", call("normalize", cell), *dict.fromkeys(map(normalize_level, missing_codes))))
    masked = propagate_missing([cell], choose(combine_conditions("or", tests), MISSING, cell)) if tests else cell
    builder.set_column(name, masked, "date" if node.column_type == "date" else "text")


def _list_placeholder_tests(name: str, days: Node, options: ReadOptions) -> list[Node]:
    """Return the conditions under which `mask_placeholder_dates` masks `days` of the column `name`, with `options`."""
    if not options.is_repair_enabled("placeholder_date", name):
        return []
    tests = [days < to_epoch_days(REAL_DATE_START), days >= to_epoch_days(REAL_DATE_STOP)]
    if epoch := (options.learned or {}).get(f"placeholder_date:{name}"):
        tests.append(call("=", call("floor", days), to_epoch_days(np.datetime64(epoch))))
    return tests
