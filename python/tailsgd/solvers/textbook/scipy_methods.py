"""L-BFGS and trust-region Newton-CG, by SciPy's optimisers under this package's stopping rule."""

import functools
from typing import Any

import numpy as np
lazy from scipy.optimize import minimize

from ...domains import Box
from ...utils.validation import Floats
from .search import Search

_NO_LIMIT = 2**31 - 1


def run_lbfgs(search: Search, step: float | None) -> None:
    """L-BFGS-B (Byrd, Lu, Nocedal and Zhu, 1995), which supports a Box."""
    bounds = None
    if isinstance(box := search.problem.domain, Box):
        bounds = np.tile([-np.inf, np.inf], (search.point.w.size, 1))
        bounds[: search.problem.features, 0] = box.lower
        bounds[: search.problem.features, 1] = box.upper
    options = {"ftol": 0, "gtol": 0, "maxfun": _NO_LIMIT, "maxls": 100}
    _minimize(search, "L-BFGS-B", options, bounds=bounds)


def run_tron(search: Search, step: float | None) -> None:
    """Trust-region Newton-CG (Steihaug, 1983). It needs only products with the Hessian."""
    get_hessian = functools.lru_cache(1)(lambda point: search.compute_hessian(np.frombuffer(point)))
    options = {"gtol": 1e-150, "initial_trust_radius": step or 1.0, "max_trust_radius": np.inf}

    def multiply(w: Floats, v: Floats) -> Floats:
        return search.multiply(get_hessian(w.tobytes()), v)

    _minimize(search, "trust-ncg", options, hessp=multiply)


def _minimize(search: Search, method: str, options: dict[str, Any], **keywords: Any) -> None:
    def accept(w: Floats) -> None:
        if not np.isfinite(w).all():  # the optimiser's own arithmetic has overflowed
            raise StopIteration
        # A trust region that shrinks leaves the iterate where it was.
        search.accept(search.point if np.array_equal(w, search.point.w) else search.evaluate(w))
        if search.finished:
            raise StopIteration

    if not search.finished:
        keywords |= {"jac": True, "callback": accept, "options": options | {"maxiter": _NO_LIMIT}}
        minimize(lambda w: search.evaluate(w)[1:], search.point.w, method=method, **keywords)
