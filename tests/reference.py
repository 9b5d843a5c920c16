"""Naive answers to test the engine against: plain NumPy, with every iterate stored."""

import math

import numpy as np

import tailsgd as ts
from tailsgd import _core

EPSILON = 0.1

# Each loss's value and slope, from the score z and the target y.
LOSSES = {
    "hinge": (
        lambda z, y: np.maximum(1 - y * z, 0),
        lambda z, y: np.where(y * z < 1, -y, 0),
    ),
    "squared_hinge": (
        lambda z, y: np.maximum(1 - y * z, 0) ** 2,
        lambda z, y: -2 * y * np.maximum(1 - y * z, 0),
    ),
    "log_loss": (
        lambda z, y: np.logaddexp(0, -y * z),
        lambda z, y: -y * np.exp(-np.logaddexp(0, y * z)),
    ),
    "modified_huber": (
        lambda z, y: np.where(y * z < -1, -4 * y * z, np.maximum(1 - y * z, 0) ** 2),
        lambda z, y: np.where(y * z < -1, -4 * y, -2 * y * np.maximum(1 - y * z, 0)),
    ),
    "squared_error": (lambda z, y: (z - y) ** 2 / 2, lambda z, y: z - y),
    "huber": (
        lambda z, y: np.where(
            abs(z - y) <= EPSILON, (z - y) ** 2 / 2, EPSILON * abs(z - y) - EPSILON**2 / 2
        ),
        lambda z, y: np.clip(z - y, -EPSILON, EPSILON),
    ),
    "epsilon_insensitive": (
        lambda z, y: np.maximum(abs(z - y) - EPSILON, 0),
        lambda z, y: np.where(abs(z - y) > EPSILON, np.sign(z - y), 0),
    ),
}
CLASSIFYING = ["hinge", "squared_hinge", "log_loss", "modified_huber"]


def objective(X, y, w, b=0.0, *, loss="hinge", alpha, sample_weight=None):
    losses = LOSSES[loss][0](X @ w + b, y)
    return alpha / 2 * w @ w + np.average(losses, weights=sample_weight)


def list_visited_rows(rows, count, sampling="shuffle", seed=0):
    return _core.sgd.Visits(0, count, sampling, seed, 1.0).rows(rows).astype(int)


def project_onto_simplex(w, total):
    descending = np.sort(w)[::-1]
    levels = (np.cumsum(descending) - total) / np.arange(1, w.size + 1)
    return np.maximum(w - levels[descending > levels][-1], 0)


def project(domain, w):
    match domain:
        case None:
            return w
        case ts.Ball(radius):
            return w * radius / max(np.linalg.norm(w), radius)
        case ts.Box(lower, upper):
            return np.clip(w, lower, upper)
        case ts.Simplex(total):
            return project_onto_simplex(w, total)
        case ts.L1Ball(radius):
            return (
                w if abs(w).sum() <= radius else np.sign(w) * project_onto_simplex(abs(w), radius)
            )
    return domain(w)


def compute_step_size(schedule, t, steps, alpha):
    match schedule:
        case float(eta) | ts.Constant(eta):
            return eta
        case ts.InverseTime(scale, offset):
            return scale / (alpha * (t + offset))
        case ts.InversePower(eta, power, offset):
            return eta / (t + offset) ** power
        case ts.LinearDecay(base):
            return (1 - (t - 1) / steps) * compute_step_size(base, t, steps, alpha)
        case ts.Halving(base):
            stages = range(math.ceil(math.log2(steps)) + 1)
            stage = max(i for i in stages if steps - math.ceil(steps / 2**i) < t)
            return compute_step_size(base, t, steps, alpha) / 2**stage
    return schedule(np.array([t]))[0]


def iterates(
    X,
    y,
    steps,
    *,
    loss="hinge",
    alpha,
    fit_intercept=False,
    sample_weight=None,
    schedule=None,
    domain=None,
    start=None,
    sampling="shuffle",
    batch_size=1,
    seed=0,
):
    """The iterate after each step, for dense X."""
    n, d = X.shape
    X = np.c_[X, np.ones(n)] if fit_intercept else X
    weights = np.ones(n) if sample_weight is None else sample_weight / sample_weight.mean()
    penalty = np.where(np.arange(X.shape[1]) < d, alpha, 0)
    w = np.zeros(X.shape[1]) if start is None else np.array(start)
    batches = list_visited_rows(n, steps * batch_size, sampling, seed).reshape(steps, batch_size)
    history = np.empty((steps, w.size))
    for t, rows in enumerate(batches, 1):
        slopes = weights[rows] * LOSSES[loss][1](X[rows] @ w, y[rows])
        eta = compute_step_size(schedule or ts.InverseTime(), t, steps, alpha)
        w = w - eta * (penalty * w + slopes @ X[rows] / batch_size)
        w[:d] = project(domain, w[:d])
        history[t - 1] = w
    return history


def average(kind, history):
    steps = len(history)
    match kind:
        case ts.Last():
            return history[-1]
        case ts.Uniform():
            return history.mean(0)
        case ts.LastK(k):
            return history[-k:].mean(0)
        case ts.Suffix(fraction):
            return history[-math.ceil(round(fraction * steps, 9)) :].mean(0)
        case ts.Window(first, last):
            return history[first - 1 : last].mean(0)
        case ts.AnytimeSuffix():
            return history[2 ** math.floor(math.log2(steps)) // 2 :].mean(0)
        case ts.PolynomialDecay(power):
            mean = np.zeros(history.shape[1])
            for t, w in enumerate(history, 1):
                mean += (power + 1) / (t + power) * (w - mean)
            return mean
    raise AssertionError(kind)
