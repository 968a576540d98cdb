"""The layout of calculator.xlsx. Each row has the inputs, the prediction, the contributions and the hidden steps."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import xlsxwriter
from xlsxwriter.worksheet import Worksheet

from shortlist.export.formats.workbook import HEADER_STYLE, HEADING_STYLE, NOTE_STYLE
from shortlist.export.formula_workbook.cell_formulas import (
    CONSTANTS_SHEET,
    EPOCH_SERIAL,
    ROW_PLACEHOLDER,
    CellRenderer,
    format_cell_reference,
)
from shortlist.formula.builder import UnsupportedFormulaError
from shortlist.formula.nodes import Scalar
from shortlist.model.case_inputs import CaseInput
from shortlist.model.formula import PREDICTION, ModelFormula, build_formula
from shortlist.model.formula_evaluation import evaluate_steps
from shortlist.model.model import Model
from shortlist.report.prediction_text import describe_prediction_scale

CALCULATOR_SHEET = "Calculator"
HEADER_ROW = 3
FIRST_ROW = 4
_MAX_ROWS = 100
_MIN_ROWS = 3
_MAX_FORMULA_CELLS = 30_000
_MAX_COLUMNS = 16_384
_COLUMN_WIDTH = 14
_HEADER_HEIGHT = 48
_INVALID_TEXT = "check inputs"
_INPUT_STYLE = {"bg_color": "#fffbe6", "border": 1, "border_color": "#e3dfcb"}
# In a cell that is formatted as text, an entry such as =1+1 or 1-2 stays text.
_INPUT_FORMATS = {"number": "General", "date": "yyyy-mm-dd", "category": "@", "text": "@"}
_INSTRUCTIONS = (
    "Enter one case in each row of yellow cells. An empty cell is scored as missing. For more rows, copy a whole row. "
    "A contribution compares the case with an average training row, on the scale of the linear predictor."
)


class _Output(NamedTuple):
    """A visible column with the `header`, which shows the step `source`, or the number if `source` is one."""

    header: str
    source: str | float
    is_prediction: bool = False


@dataclass(frozen=True)
class FormulaWorkbook:
    """A workbook that computes `model`.

    Attributes:
        fields: The order, the levels and the example value of the inputs. An input may be absent from it.
        horizon: For a survival model, the time by which the probability of the event is predicted.
    """

    model: Model
    fields: Sequence[CaseInput] = ()
    horizon: float | None = None

    @cached_property
    def _formula(self) -> ModelFormula:
        return build_formula(self.model, self.horizon)

    @cached_property
    def _inputs(self) -> list[CaseInput]:
        """The field of each input column. They follow the label in column 0."""
        field_by_name = {node.name: CaseInput(node.name, node.column_type) for node in self._formula.inputs}
        known_fields = [field for field in self.fields if field_by_name.pop(field.name, None)]
        return [*known_fields, *field_by_name.values()]

    @cached_property
    def _outputs(self) -> list[_Output]:
        formula = self._formula
        outputs = [_Output(PREDICTION, formula.prediction, True)]
        outputs += [_Output(f"probability of {level}", step, True) for level, step in formula.probabilities.items()]
        for predictor in formula.predictors:
            suffix = "" if predictor.level is None else f" for {predictor.level}"
            outputs += [_Output(predictor.total, predictor.total), _Output(f"baseline{suffix}", predictor.baseline)]
            if formula.offset:
                outputs.append(_Output("log exposure", formula.offset))
            outputs += [_Output(step, step) for step in predictor.contributions.values()]
        return outputs

    @property
    def _first_step_column(self) -> int:
        return 1 + len(self._inputs) + len(self._outputs)

    def render_steps(self) -> tuple[CellRenderer, str]:
        """Return the renderer that holds the steps, and the reference that is true if an input is unreadable.

        Raises:
            UnsupportedFormulaError: If a part of the model has no exact form in a workbook.
        """
        cells = {field.name: format_cell_reference(column) for column, field in enumerate(self._inputs, 1)}
        renderer = CellRenderer(self._formula, cells, self._first_step_column)
        renderer.render_steps()
        rejection = renderer.combine_conditions("OR", renderer.rejections or ["FALSE"])
        is_unreadable = renderer.define_step("is unreadable", rejection)
        if self._first_step_column + len(renderer.columns) >= _MAX_COLUMNS:
            raise UnsupportedFormulaError.from_size(_MAX_COLUMNS, renderer.form)
        return renderer, is_unreadable

    def render(self) -> bytes:
        """Return the file. Its first row is an example at typical values, with cached results."""
        renderer, is_unreadable = self.render_steps()
        row_count = min(max(_MAX_FORMULA_CELLS // len(renderer.columns), _MIN_ROWS), _MAX_ROWS)
        rows = range(FIRST_ROW, FIRST_ROW + row_count)
        buffer = io.BytesIO()
        with xlsxwriter.Workbook(buffer, {"in_memory": True}) as workbook:
            sheet = workbook.add_worksheet(CALCULATOR_SHEET)
            self._write_headers(workbook, sheet, renderer)
            self._write_inputs(workbook, sheet, renderer, rows)
            self._write_formulas(workbook, sheet, renderer, is_unreadable, rows)
            constants_sheet = workbook.add_worksheet(CONSTANTS_SHEET)
            constants_sheet.set_column(0, 0, 2 * _COLUMN_WIDTH, workbook.add_format({"align": "left"}))
            for row, value in enumerate(renderer.constants):
                _write_value(constants_sheet, row, 0, value)
        return buffer.getvalue()

    def _write_headers(self, workbook: xlsxwriter.Workbook, sheet: Worksheet, renderer: CellRenderer) -> None:
        """Write the title and the headers on `sheet` of `workbook`, and collapse the columns of `renderer`."""
        sheet.write_string(
            0, 0, describe_prediction_scale(self.model, self.horizon), workbook.add_format(HEADING_STYLE)
        )
        sheet.write_string(1, 0, _INSTRUCTIONS, workbook.add_format(NOTE_STYLE | {"text_wrap": False}))
        headers = ["case", *(field.label for field in self._inputs), *(output.header for output in self._outputs)]
        header_format = workbook.add_format(HEADER_STYLE | {"align": "center"})
        for column, header in enumerate([*headers, *(step.name for step in renderer.columns), "is used"]):
            sheet.write_string(HEADER_ROW, column, header, header_format)
        sheet.set_row(HEADER_ROW, _HEADER_HEIGHT)
        sheet.set_column(0, len(headers) - 1, _COLUMN_WIDTH)
        last_column = len(headers) + len(renderer.columns)
        sheet.set_column(len(headers), last_column, _COLUMN_WIDTH, None, {"level": 1, "hidden": True})
        sheet.freeze_panes(FIRST_ROW, 1)

    def _write_inputs(
        self, workbook: xlsxwriter.Workbook, sheet: Worksheet, renderer: CellRenderer, rows: range
    ) -> None:
        """Write the input cells of `rows` on `sheet` of `workbook`. `renderer` stores the lists of levels."""
        formats = {
            name: workbook.add_format(_INPUT_STYLE | {"num_format": code}) for name, code in _INPUT_FORMATS.items()
        }
        for column, field in enumerate([CaseInput("case", "text", "example"), *self._inputs]):
            cell_format = formats[field.column_type]
            for row in rows:
                sheet.write_blank(row, column, None, cell_format)
            if field.default is not None:
                _write_value(sheet, rows[0], column, _to_cell_value(field, field.default), cell_format)
            validation: dict[str, Any] = {}
            if field.levels and field.column_type != "date":
                levels = renderer.store_constants([_to_cell_value(field, level) for level in field.levels])
                validation = {"validate": "list", "source": f"={levels}", "error_type": "warning"}
                validation["error_message"] = "The model does not list this level, and scores it as unseen."
            elif field.column_type in ("number", "date"):
                validation = {"validate": "decimal", "criteria": ">", "value": -1e300}
                validation["error_message"] = f"Enter a {field.column_type}, or leave the cell empty."
            if validation:
                sheet.data_validation(rows[0], column, rows[-1], column, validation)

    def _write_formulas(
        self, workbook: xlsxwriter.Workbook, sheet: Worksheet, renderer: CellRenderer, is_unreadable: str, rows: range
    ) -> None:
        """Write the outputs and the steps of `renderer` in `rows` on `sheet` of `workbook`.

        No output is shown where the reference `is_unreadable` is true. A step has no cached value, so that a program
        that trusts cached values still computes it.
        """
        example = {field.name: field.parse_value(field.default) for field in self._inputs}
        values = evaluate_steps(self._formula.steps, example)
        used_column = self._first_step_column + len(renderer.columns)
        is_used = format_cell_reference(used_column)
        is_invalid = f'OR({is_unreadable}, {renderer.identifiers[self._formula.prediction]} = "")'
        number_format = workbook.add_format({"num_format": "#,##0.0000", "align": "right"})
        prediction_format = workbook.add_format({"num_format": "#,##0.0000", "align": "right", "bold": True})

        def write_column(
            column: int, code: str, cell_format: Any = None, value: Any = "", *, is_array: bool = False
        ) -> None:
            for row in rows:
                formula = code.replace(ROW_PLACEHOLDER, str(row + 1))
                cached_value = value if row == rows[0] else ""
                if is_array:
                    sheet.write_array_formula(row, column, row, column, f"{{={formula}}}", cell_format, cached_value)
                else:
                    sheet.write_formula(row, column, f"={formula}", cell_format, cached_value)

        for column, (_, source, is_prediction) in enumerate(self._outputs, 1 + len(self._inputs)):
            code = renderer.identifiers[source] if isinstance(source, str) else renderer.render_constant(source)
            value = values[source] if isinstance(source, str) else source
            invalid_text = _INVALID_TEXT if is_prediction else ""
            write_column(
                column,
                f'IF({is_used}, IF({is_invalid}, "{invalid_text}", {code}), "")',
                prediction_format if is_prediction else number_format,
                invalid_text if values[self._formula.prediction] is None else value,
            )
        for column, step in enumerate(renderer.columns, self._first_step_column):
            write_column(column, f'IF({is_used}, {step.code}, "")', is_array=step.is_array)
        write_column(used_column, f"COUNTA({format_cell_reference(0)}:{format_cell_reference(len(self._inputs))}) > 0")


def _to_cell_value(field: CaseInput, value: Scalar) -> Scalar:
    """Return `value` of `field` as a cell holds it: a date is a serial number."""
    parsed = field.parse_value(value)
    assert parsed is not None
    return float(parsed) + EPOCH_SERIAL if field.column_type == "date" else parsed


def _write_value(sheet: Worksheet, row: int, column: int, value: Scalar, cell_format: Any = None) -> None:
    """Write `value` with `cell_format` at `row` and `column` of `sheet`. A text never becomes a formula."""
    write = sheet.write_string if isinstance(value, str) else sheet.write_number
    write(row, column, value, cell_format)
