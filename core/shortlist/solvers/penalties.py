"""The available penalties and their parameters."""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple


class PenaltyShape(IntEnum):
    """How the sparsity penalty's derivative changes as a coefficient grows. `kernels.penalty` repeats these values."""

    CONSTANT = 0
    MCP = 1
    SCAD = 2


@dataclass(frozen=True)
class PenaltyKind:
    """One value of the `penalty` setting.

    Attributes:
        name: The value of the setting.
        label: The name that users see.
        description: One sentence for users.
        l1_ratio: The L1 fraction of the penalty, or None if the `l1_ratio` setting gives it.
        shape: Whether the sparsity penalty is L1, MCP or SCAD.
        gamma: The concavity parameter of MCP and SCAD.
        is_adaptive: Whether a pilot Lasso sets each variable's penalty factor.
        is_preconditioned: Whether the Lasso is fitted to a reference model's predictions instead of the outcome.
        relaxation: For the relaxed Lasso, the fraction of λ at which the selected variables are refitted.
        is_tuned: Whether λ is chosen from a grid.
        is_advanced: Whether the app lists it among the advanced penalties.
    """

    name: str
    label: str
    description: str
    l1_ratio: float | None = 1.0
    shape: PenaltyShape = PenaltyShape.CONSTANT
    gamma: float = 0.0
    is_adaptive: bool = False
    is_preconditioned: bool = False
    relaxation: float | None = None
    is_tuned: bool = True
    is_advanced: bool = False

    @property
    def is_sparse(self) -> bool:
        """Whether the penalty can set coefficients to exactly zero."""
        return self.l1_ratio != 0


PENALTIES = {
    kind.name: kind
    for kind in (
        PenaltyKind(
            "relaxed_lasso",
            "Relaxed Lasso",
            "The Lasso selects the variables, which are then refitted with a tenth of the penalty.",
            relaxation=0.1,
        ),
        PenaltyKind(
            "preconditioned_lasso",
            "Preconditioned Lasso",
            "For a weak signal spread over many variables: selects on a Ridge-based reference model's predictions.",
            is_preconditioned=True,
            is_advanced=True,
        ),
        PenaltyKind("lasso", "Lasso", "Sets weak coefficients to zero and shrinks the rest."),
        PenaltyKind(
            "elastic_net",
            "Elastic Net",
            "Sets weak coefficients to zero, and selects correlated variables together.",
            l1_ratio=None,
        ),
        PenaltyKind("ridge", "Ridge", "Shrinks every coefficient and sets none to zero.", l1_ratio=0.0),
        PenaltyKind("ols", "OLS", "No regularization: the baseline.", l1_ratio=0.0, is_tuned=False),
        PenaltyKind(
            "adaptive_lasso",
            "Adaptive Lasso",
            "A second Lasso that penalizes most the variables whose coefficients were small in a first one.",
            is_adaptive=True,
            is_advanced=True,
        ),
        PenaltyKind(
            "mcp",
            "MCP",
            "Sets weak coefficients to zero and does not shrink large ones.",
            shape=PenaltyShape.MCP,
            gamma=3.0,
            is_advanced=True,
        ),
        PenaltyKind(
            "scad",
            "SCAD",
            "Equals the Lasso for small coefficients, and does not shrink large ones.",
            shape=PenaltyShape.SCAD,
            gamma=3.7,
            is_advanced=True,
        ),
    )
}
# Not a penalty that a solver fits: `selection.automatic_penalty` replaces it by one that is.
AUTO = PenaltyKind(
    "auto",
    "Automatic",
    "The relaxed Lasso if the signal is strong or sparse, and the preconditioned Lasso if it is weak and spread out.",
)
PENALTY_CHOICES = {AUTO.name: AUTO} | PENALTIES


class ReferenceModel(NamedTuple):
    """The model whose predictions the preconditioned Lasso is fitted to.

    Attributes:
        ridge_l2: The penalty of its Ridge fit, as `RidgeProblem` defines it.
        lasso_lambda: The λ of a Lasso whose linear predictor is averaged with Ridge's.
    """

    ridge_l2: float
    lasso_lambda: float


@dataclass(frozen=True)
class Penalty:
    """A penalty with every parameter fixed except λ."""

    kind: PenaltyKind = PENALTIES["lasso"]
    l1_ratio: float = 1.0
    pilot_lambda: float | None = None  # λ of the pilot Lasso that sets the adaptive Lasso's penalty factors
    reference: ReferenceModel | None = None  # of the preconditioned Lasso

    @classmethod
    def from_name(cls, name: str, l1_ratio: float = 0.5, pilot_lambda: float | None = None) -> Penalty:
        """Return the penalty with the key `name` in `PENALTIES`.

        `l1_ratio` is ignored unless that kind leaves it open. `pilot_lambda` is the λ of the Lasso that sets
        the adaptive Lasso's penalty factors.
        """
        kind = PENALTIES[name]
        return cls(kind, l1_ratio if kind.l1_ratio is None else kind.l1_ratio, pilot_lambda)

    @property
    def is_sparse(self) -> bool:
        """Whether the penalty can set coefficients to exactly zero."""
        return self.l1_ratio > 0


LASSO = Penalty()
