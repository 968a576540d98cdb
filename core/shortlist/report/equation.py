"""Formatting of a model's linear predictor as an equation in the table's original columns."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import singledispatch
from string import ascii_uppercase

import numpy as np
import pandas as pd

from shortlist.design.encoding import Encoding
from shortlist.terms import BagOfWordsTerm, CategoricalTerm, InteractionTerm, LinearTerm, SplineTerm, Term
from shortlist.utils.arrays import FloatArray

SIGNIFICANT_DIGITS = 6
_RELATIVE_ZERO_TOLERANCE = 1e-11  # a smaller coefficient, relative to the largest, is rounding error


@dataclass(frozen=True)
class LinearExpression:
    """A constant plus a weighted sum. `coefficients` maps the text of each operand to its coefficient."""

    constant: float
    coefficients: dict[str, float]

    def __str__(self) -> str:
        """Format the nonzero terms with their signs, as in '+ 2 × age − 0.5 × dose'. The constant is omitted."""
        return " ".join(
            f"{'−' if coefficient < 0 else '+'} {format_coefficient(abs(coefficient))} × {operand}"
            for operand, coefficient in self.coefficients.items()
            if coefficient
        )


def format_coefficient(value: float) -> str:
    """Format `value` to `SIGNIFICANT_DIGITS` in positional notation, with a Unicode minus sign."""
    # Adding 0.0 converts negative zero to zero.
    return np.format_float_positional(value + 0.0, SIGNIFICANT_DIGITS, fractional=False, trim="-").replace("-", "−")


def format_predictor_value(value: float, is_date: bool) -> str:
    """Format `value` as a number, or if `is_date`, as the ISO date that many days after 1970-01-01."""
    return str(pd.Timestamp(round(value), unit="D").date()) if is_date else format_coefficient(value)


def format_linear_predictor(
    encoding: Encoding, intercept: float, slopes: FloatArray
) -> tuple[dict[str, str], dict[str, str]]:
    """Format the linear predictor with `intercept` and `slopes`, which has one entry per column of `encoding`.

    Returns:
        The text of each variable's contribution by name, preceded by the overall constant; and the definition of each
        interaction factor by its symbol (A, B, ...).
    """
    expressions: dict[str, LinearExpression] = {}
    factor_definitions: dict[str, str] = {}
    for name, variable_slopes in zip(encoding.variables, np.split(slopes, encoding.block_starts[1:-1]), strict=True):
        term = encoding.get_single_variable_term(name)
        if not isinstance(term, InteractionTerm):
            expressions[name] = _build_expression(term, variable_slopes)
            continue

        symbols = [_format_factor_symbol(len(factor_definitions) + offset) for offset in (0, 1)]
        product = _format_clipped(" × ".join(symbols), *term.clip_range)
        expressions[name] = LinearExpression(0.0, {product: variable_slopes[0]})
        for symbol, factor in zip(symbols, term.factors, strict=True):
            expression = _build_expression(factor.term, np.array(factor.weights))
            centered_text = f"{format_coefficient(expression.constant - factor.center)} {expression}"
            low, high = (bound - factor.center for bound in factor.clip_range)
            factor_definitions[symbol] = _format_clipped(centered_text, low, high)

    constant = intercept + sum(expression.constant for expression in expressions.values())
    contributions = {name: str(expression) for name, expression in expressions.items() if str(expression)}
    return {"(intercept)": format_coefficient(constant)} | contributions, factor_definitions


def _format_factor_symbol(index: int) -> str:
    """Return the symbol of interaction factor `index`: A to Z, then AA, BB and so on."""
    cycle_count, letter_index = divmod(index, len(ascii_uppercase))
    return ascii_uppercase[letter_index] * (1 + cycle_count)


def _format_clipped(operand: str, low: float, high: float) -> str:
    """Format `operand` clipped to [`low`, `high`]."""
    return f"min(max({operand}, {format_coefficient(low)}), {format_coefficient(high)})"


@singledispatch
def _build_expression(term: Term, slopes: FloatArray) -> LinearExpression:
    """Express the contribution of `term`, given one entry of `slopes` per encoded column."""
    return LinearExpression(0.0, dict(zip(term.column_names, slopes, strict=True)))


@_build_expression.register
def _build_categorical_expression(term: CategoricalTerm, slopes: FloatArray) -> LinearExpression:
    """Express `term` in level indicators, given `slopes` with one coefficient per indicator.

    If the indicators sum to one, the first level's slope becomes the constant.
    """
    reference_slope = slopes[0] if term.sums_to_one else 0.0
    level_slopes = zip(term.indicator_levels, slopes - reference_slope, strict=True)
    return LinearExpression(reference_slope, {f"[{term.name} = {level}]": slope for level, slope in level_slopes})


@_build_expression.register
def _build_bag_of_words_expression(term: BagOfWordsTerm, slopes: FloatArray) -> LinearExpression:
    """Express `term` with one indicator per word of its vocabulary, whose coefficients are `slopes`."""
    word_slopes = zip(term.vocabulary, slopes, strict=True)
    return LinearExpression(0.0, {f"[{term.name} has {word}]": slope for word, slope in word_slopes})


@_build_expression.register
def _build_spline_expression(term: SplineTerm, slopes: FloatArray) -> LinearExpression:
    """Express `term`, whose basis columns have the coefficients `slopes`, in the truncated power basis.

    That basis needs no table of constants. Each knot's coefficient is the change there in the cubic coefficient of
    `term.compute_pieces`, from which the model's SQL and calculators are rendered too.
    """
    low, high = term.clip_range
    pieces = term.compute_pieces(slopes)
    constant, linear_slope = pieces[low][:2]
    cubic_slopes = np.diff([piece[3:].sum() for piece in pieces.values()], prepend=0)
    solution = np.array([linear_slope, *cubic_slopes])
    magnitudes = np.abs(solution) * (high - low) ** np.array([1, *[3] * len(pieces)])
    solution[magnitudes <= _RELATIVE_ZERO_TOLERANCE * max(magnitudes.max(), abs(constant))] = 0

    coefficients = {term.name: solution[0]}
    for knot, cubic_slope in zip(pieces, solution[1:], strict=True):
        sign = "+" if knot < 0 else "−"
        coefficients[f"max({term.name} {sign} {format_coefficient(abs(knot))}, 0)³"] = cubic_slope
    if term.has_missing_indicator:
        missing_effect, fill_effect = slopes @ term.expand_basis(np.array([np.nan, term.fill_value]))
        coefficients[f"[{term.name} is missing]"] = float(missing_effect - fill_effect)
    return LinearExpression(constant - solution[0] * low, coefficients)


def describe_conventions(encoding: Encoding, means: FloatArray, columns_with_missing: set[str]) -> Iterator[str]:
    """Yield the preprocessing rules needed to evaluate the equation: indicators, dates, imputation and clipping.

    Args:
        encoding: The model's encoding.
        means: The training mean of each encoded column, which replaces a missing value.
        columns_with_missing: The names of the columns that had missing values in training.
    """
    date_names = set(encoding.date_names)
    splines = list(encoding.get_terms(SplineTerm))
    if encoding.categorical_terms or encoding.bag_of_words_terms or any(term.has_missing_indicator for term in splines):
        yield "A square bracket is an indicator: 1 if its condition is true, and otherwise 0."
    if date_names:
        yield "A date is the number of days since 1970-01-01."

    fill_values = dict(zip(encoding.column_names, means, strict=True))
    fill_values |= {term.name: term.fill_value for term in splines}
    imputations = [
        f"{name} as {format_predictor_value(fill_value, name in date_names)}"
        for name, fill_value in fill_values.items()
        if name in columns_with_missing
    ]
    if imputations:
        yield f"A missing value is imputed, for {'; for '.join(imputations)}."

    ranges = []
    for term in splines:
        low, high = (format_predictor_value(bound, term.is_date) for bound in term.clip_range)
        ranges.append(f"{term.name} {low} to {high}")
    if ranges:
        yield f"A value outside its range is clipped to the nearer bound: {'; '.join(ranges)}."
    if any(term.limits for term in encoding.get_terms(LinearTerm)):
        yield "An extreme value, far outside the training range, is first winsorized to the nearest non-extreme value."
