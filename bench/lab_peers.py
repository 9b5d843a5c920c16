"""SGD on one-dimensional oracles in Numba and NumPy, as a researcher would write it by hand."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba import int32, uint32

import tailsgd as ts

# Each oracle with its ĝ for noise on [−2, 2], in a form that suits numbers and arrays alike.
CASES: dict[str, tuple[Any, Callable[..., Any]]] = {
    "RakhlinCorner": (ts.oracles.RakhlinCorner(), lambda w, z: w + (1 + z)),
    "RakhlinInterior": (ts.oracles.RakhlinInterior(), lambda w, z: w + (1 + z - (w < 0) * (8 + z))),
    "AbsQuadratic": (ts.oracles.AbsQuadratic(), lambda w, z: w + z + np.copysign(1.0, w)),
    "OneSidedQuadratic": (ts.oracles.OneSidedQuadratic(), lambda w, z: w + z + (w > 0)),
}
BLOCK = 256
TO_NOISE = 2.0**-30

compiled = numba.njit(fastmath=True, error_model="numpy", inline="always")


@compiled
def advance_xoshiro(a: Any, b: Any, c: Any, d: Any) -> Any:
    """One step of xoshiro128+ (Blackman and Vigna): a signed draw, and the next state."""
    draw, shifted = int32(a + d), uint32(b << uint32(9))
    c, d = uint32(c ^ a), uint32(d ^ b)
    rotated = uint32(uint32(d << uint32(11)) | uint32(d >> uint32(21)))
    return draw, uint32(a ^ d), uint32(b ^ c), uint32(c ^ shifted), rotated


def make_numba_loops(gradient: Callable[..., Any], lower: float, upper: float) -> tuple[Any, Any]:
    """Two loops that fill in the iterate and the sum of iterates at each stop."""
    gradient = compiled(gradient)

    @compiled
    def run_scalar(stops: Any, seeds: Any, points: Any, sums: Any) -> None:
        sizes = 1 / np.arange(1, stops[-1] + 1)
        for r in range(points.shape[1]):
            a, b, c, d = seeds[0, r], seeds[1, r], seeds[2, r], seeds[3, r]
            w, total, done = 0.5, 0.0, 0
            for i, stop in enumerate(stops):
                for size in sizes[done:stop]:
                    draw, a, b, c, d = advance_xoshiro(a, b, c, d)
                    w = min(max(w - size * gradient(w, draw * TO_NOISE), lower), upper)
                    total += w
                points[i, r], sums[i, r], done = w, total, stop

    @compiled
    def run_vectorized(stops: Any, seeds: Any, points: Any, sums: Any) -> None:
        for first in range(0, points.shape[1], BLOCK):
            count = min(BLOCK, points.shape[1] - first)
            block_seeds = seeds[:, first : first + count]
            a, b, c, d = (
                block_seeds[0].copy(),
                block_seeds[1].copy(),
                block_seeds[2].copy(),
                block_seeds[3].copy(),
            )
            w, total, draws = np.full(count, 0.5), np.zeros(count), np.empty(count, np.int32)
            done = 0
            for i, stop in enumerate(stops):
                for t in range(done + 1, stop + 1):
                    size = 1 / t
                    for r in range(count):  # apart from the step, it fills whole vectors
                        draws[r], a[r], b[r], c[r], d[r] = advance_xoshiro(a[r], b[r], c[r], d[r])
                    for r in range(count):
                        moved = w[r] - size * gradient(w[r], draws[r] * TO_NOISE)
                        w[r] = moved = min(max(moved, lower), upper)
                        total[r] += moved
                points[i, first : first + count], sums[i, first : first + count] = w, total
                done = stop

    return run_scalar, run_vectorized


def make_numpy_loop(
    gradient: Callable[..., Any], lower: float, upper: float
) -> Callable[..., None]:
    def loop(stops: Any, seeds: Any, points: Any, sums: Any) -> None:
        rng, count, done = np.random.Generator(np.random.SFC64(0)), points.shape[1], 0
        w, total, block_steps = np.full(count, 0.5), np.zeros(count), max(2**15 // count, 1)
        for i, stop in enumerate(stops):
            for first in range(done, stop, block_steps):
                noise = rng.uniform(-2, 2, (min(block_steps, stop - first), count))
                for t, z in enumerate(noise, first + 1):
                    step = gradient(w, z)
                    step *= 1 / t
                    w -= step
                    total += w.clip(lower, upper, out=w)
            points[i], sums[i], done = w, total, stop

    return loop


def make_peer_call(loop: Any, oracle: Any, horizons: list[int], repeats: int) -> Callable[[], Any]:
    def run() -> Any:
        stops = np.array([horizons[0] // 2, *horizons])
        seeds = np.random.default_rng(0).integers(1, 2**32, (4, repeats), np.uint32)
        points, sums = np.empty((2, len(stops), repeats))
        loop(stops, seeds, points, sums)
        steps = stops[1:, None]
        outputs = np.stack([points[1:], np.diff(sums, axis=0) * 2 / steps, sums[1:] / steps], 1)
        return oracle.values(outputs.reshape(-1, 1))

    return run


def make_horizons(steps: int) -> list[int]:
    """Horizons that `peer` can serve: each is twice the one before."""
    return [steps >> shift for shift in range(6, -1, -1)]
