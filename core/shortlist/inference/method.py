"""A typed record of the methods that produced the post-selection tests, from which reports describe them."""

from dataclasses import dataclass
from enum import Enum, auto


class Procedure(Enum):
    """How each test adjusts for the other candidates. It determines the work to cite."""

    FULL_MODEL = auto()
    # Belloni, Chernozhukov and Hansen (2014).
    LINEAR_DOUBLE_SELECTION = auto()
    # Belloni, Chernozhukov and Wei (2016): the second selection is weighted by the working weights.
    GLM_DOUBLE_SELECTION = auto()
    # The GLM procedure applied to a Cox, ordinal or multinomial model, which that paper does not cover.
    ADAPTED_DOUBLE_SELECTION = auto()


class StatisticKind(Enum):
    """The test statistic."""

    WALD = auto()
    # Heinze and Schemper (2002). It is divided by the design effect where a robust covariance applies.
    PENALIZED_LIKELIHOOD_RATIO = auto()


class CovarianceKind(Enum):
    """The covariance estimator. A robust standard error is used only where it exceeds the model-based one."""

    MODEL_BASED = auto()
    # Leave-one-row-out (HC3; MacKinnon and White, 1985).
    ROW_JACKKNIFE = auto()
    # Leave-one-cluster-out (CR3; Bell and McCaffrey, 2002).
    CLUSTER_JACKKNIFE = auto()


class MultiplicityRule(Enum):
    """An adjustment that controls the family-wise error rate."""

    HOLM = auto()
    BONFERRONI = auto()


@dataclass(frozen=True)
class FitMethod:
    """The methods that the tests of one unpenalized fit used.

    Attributes:
        statistic: The test statistic.
        covariance: The covariance estimator.
        has_smoothed_sandwich: Whether a sandwich with smoothed residual variances was a further lower bound.
        imputation_count: The number of imputations pooled by Rubin's rules; 0 if nothing was imputed.
    """

    statistic: StatisticKind = StatisticKind.WALD
    covariance: CovarianceKind = CovarianceKind.MODEL_BASED
    has_smoothed_sandwich: bool = False
    imputation_count: int = 0


@dataclass(frozen=True, kw_only=True)
class InferenceMethod(FitMethod):
    """The model, sample and methods of the tests. If they took several fits, it has the one with most imputations.

    Attributes:
        procedure: How each test adjusts for the other candidates.
        model_name: The name of the family's regression model.
        candidate_count: The number of hypotheses in the multiple-testing adjustment.
        column_count: The number of free encoded columns.
        row_count: The number of rows tested.
        effective_row_count: The sample size according to `Family.count_effective_rows`.
        cluster_count: The number of groups or time blocks treated as independent; 0 for independent rows.
        is_time_ordered: Whether the clusters are time blocks.
        adjusts_for_term_search: Whether part of the significance level is allocated to the term search.
        p_value_adjustment: The multiplicity rule of the p-values.
        interval_adjustment: The multiplicity rule of the confidence intervals.
    """

    procedure: Procedure
    model_name: str
    candidate_count: int
    column_count: int
    row_count: int
    effective_row_count: int
    cluster_count: int
    is_time_ordered: bool
    adjusts_for_term_search: bool
    p_value_adjustment: MultiplicityRule = MultiplicityRule.HOLM
    interval_adjustment: MultiplicityRule = MultiplicityRule.BONFERRONI
