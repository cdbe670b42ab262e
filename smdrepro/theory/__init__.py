"""Exact references for the results on mirror descent. `docs/theory.md` is the guide."""

from smdrepro.theory.admissible import largest_step, step_limits
from smdrepro.theory.closed_forms import textbook_bregman
from smdrepro.theory.conservation import (
    ConservationTerms,
    conservation_terms,
    sgd_conservation_terms,
)
from smdrepro.theory.minimax import (
    WorstCase,
    disturbed_run,
    rls_estimator,
    search_worst_case,
    sgd_estimator,
    worst_case,
    worst_ratios,
)
from smdrepro.theory.models import TanhNetwork, model_iterates, predict
from smdrepro.theory.moments import sgd_mean_square_error
from smdrepro.theory.solutions import nearby_closest_solution, project_onto_solutions
from smdrepro.theory.sparsity import (
    SparseProblems,
    basis_pursuit,
    measurements_needed,
    sparse_problems,
)
from smdrepro.theory.special_cases import (
    argmin_step,
    exponential_weights,
    least_mean_squares,
    p_norm_algorithm,
)

__all__ = [
    "ConservationTerms",
    "SparseProblems",
    "TanhNetwork",
    "WorstCase",
    "argmin_step",
    "basis_pursuit",
    "conservation_terms",
    "disturbed_run",
    "exponential_weights",
    "largest_step",
    "least_mean_squares",
    "measurements_needed",
    "model_iterates",
    "nearby_closest_solution",
    "p_norm_algorithm",
    "predict",
    "project_onto_solutions",
    "rls_estimator",
    "search_worst_case",
    "sgd_conservation_terms",
    "sgd_estimator",
    "sgd_mean_square_error",
    "sparse_problems",
    "step_limits",
    "textbook_bregman",
    "worst_case",
    "worst_ratios",
]
