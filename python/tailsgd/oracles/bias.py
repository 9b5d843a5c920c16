"""Draws from an oracle at a fixed point, and a test that their mean is a subgradient."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy.special import stdtr

from ..domains import Unconstrained
from ..objectives.problem import RunSettings
from ..schedules import Constant
from ..utils.validation import (
    MAX_BATCH_SIZE,
    Floats,
    check_finite,
    check_integer,
    check_number,
    check_vector,
)
from .base import MAX_REPEAT_COUNT, Problem, check_problem, compute_first_seed, split_repeats

_DEFAULT_POINT_COUNT = 8
_MAX_DIRECTION_COUNT = 32
_DIFFERENCE_STEP = 1e-5  # the length of a difference quotient's step, for a point of size 1
_RTOL = 1e-6  # the relative error that single-precision data may bring to a gradient


def sample_gradients(
    problem: Problem, w: ArrayLike, count: int, *, batch_size: int = 1, seed: int = 0
) -> Floats:
    """`count` independent draws of ĝ at w, one a row, for an oracle or a `LinearProblem`.

    Each is measured from one unprojected step of size 1, so it is the engine's own gradient.
    """
    point = check_vector("w", np.atleast_1d(w), check_problem(problem).start.size)
    batch_size = check_integer("batch_size", batch_size, maximum=MAX_BATCH_SIZE)
    unit_step, first_seed = Constant(1.0).native(0.0, 1), compute_first_seed(seed)
    settings = RunSettings(unit_step, [], Unconstrained(), point, "iid", batch_size, first_seed)
    gradients = np.empty((check_integer("count", count, maximum=MAX_REPEAT_COUNT), point.size))
    for group in split_repeats(problem, count):
        runs = problem.start_runs(settings._replace(seed=first_seed + group[0], size=len(group)))
        runs.advance(1)
        gradients[group.start : group.stop] = point - runs.read(None)
    return gradients


@dataclass(frozen=True)
class BiasCheck:
    """The outcome of `check_unbiased`, which is true if no bias was found.

    The strongest evidence of bias was at `point`, where the mean of ⟨ĝ, direction⟩ exceeded the
    slope of F by `excess`. `p_value` allows for the number of points and directions tried.
    """

    unbiased: bool
    p_value: float
    excess: float
    point: Floats = field(repr=False)
    direction: Floats = field(repr=False)

    def __bool__(self) -> bool:
        return self.unbiased


def check_unbiased(
    problem: Problem,
    points: Iterable[ArrayLike] | None = None,
    *,
    samples: int = 2000,
    level: float = 1e-3,
    seed: int = 0,
) -> BiasCheck:
    """Tests whether E ĝ is a subgradient of F, at the start and random points or at `points`.

    A subgradient g has ⟨g, v⟩ ≤ F(w + v) − F(w) for every move v, also at a kink. This tries short
    moves within the domain, and rejects an unbiased oracle with probability about `level` or less.

    >>> import tailsgd as ts
    >>> half = ts.oracles.Function(lambda w, rng: w / 2, start=[1.0], value=lambda w: w @ w / 2)
    >>> bool(check_unbiased(ts.oracles.AbsQuadratic())), bool(check_unbiased(half))
    (True, False)
    """
    check_integer("samples", samples, minimum=30)
    check_number("level", level, greater_than=0)
    start, project = check_problem(problem).start, problem.domain.project
    rng = np.random.default_rng(compute_first_seed(seed))
    if points is None:
        shifts = rng.standard_normal((_DEFAULT_POINT_COUNT - 1, start.size)) / np.sqrt(start.size)
        points = [project(w) for w in (start, *(start + shifts))]

    results = []
    for point in points:
        w = check_vector("a point", np.atleast_1d(point), start.size)
        pilot, gradients = (
            sample_gradients(problem, w, samples, seed=int(rng.integers(2**31))) for _ in range(2)
        )
        deltas = _sample_deltas(problem, w, pilot.mean(axis=0), rng)
        value, lengths = problem.value(w), np.linalg.norm(deltas, axis=1)
        slopes = (problem.values(w + deltas) - value) / lengths
        check_finite("the objective near a point", slopes)
        directions = deltas / lengths[:, None]
        projections = gradients @ directions.T
        excess = projections.mean(axis=0) - slopes
        rounding = _RTOL * np.abs(gradients).max() + 4 * np.spacing(1 + abs(value)) / lengths
        scores = excess / (projections.std(axis=0, ddof=1) / np.sqrt(samples) + rounding)
        results += [(*result, w) for result in zip(scores, excess, directions, strict=True)]
    if not results:
        raise ValueError("there is nothing to test: the domain allows no move from the points")

    score, max_excess, direction, w = max(results, key=lambda result: result[0])
    p_value = min(1.0, len(results) * float(stdtr(samples - 1, -score)))
    return BiasCheck(p_value >= level, p_value, float(max_excess), w, direction)


def _sample_deltas(problem: Problem, w: Floats, mean: Floats, rng: np.random.Generator) -> Floats:
    """Short displacements of both signs: along axes, at random, and along the `mean` of ĝ."""
    count = min(w.size, _MAX_DIRECTION_COUNT)
    axes = np.zeros((count, w.size))
    axes[np.arange(count), rng.choice(w.size, count, replace=False)] = 1
    directions = np.vstack([axes, rng.standard_normal((count, w.size)), mean + (not mean.any())])
    length = _DIFFERENCE_STEP * max(1.0, float(np.abs(w).max()))
    directions *= length / np.linalg.norm(directions, axis=1, keepdims=True)
    deltas = np.array([problem.domain.project(w + v) - w for v in (*directions, *-directions)])
    return deltas[np.linalg.norm(deltas, axis=1) > length / 100]
