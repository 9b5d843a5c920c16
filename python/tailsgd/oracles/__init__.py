"""Convex problems with stochastic subgradient oracles, for `tailsgd.sgd` and `tailsgd.lab`."""

from .base import Oracle
from .bias import BiasCheck, check_unbiased, sample_gradients
from .custom import Compiled, FreshSamples, Function
from .synthetic import (
    Absolute,
    AbsQuadratic,
    GaussianLinear,
    HarveyStaircase,
    NoisyQuadratic,
    OneSidedQuadratic,
    RakhlinCorner,
    RakhlinInterior,
)

__all__ = [
    "AbsQuadratic", "Absolute", "BiasCheck", "Compiled", "FreshSamples", "Function",
    "GaussianLinear", "HarveyStaircase", "NoisyQuadratic", "OneSidedQuadratic", "Oracle",
    "RakhlinCorner", "RakhlinInterior", "check_unbiased", "sample_gradients",
]  # fmt: skip
