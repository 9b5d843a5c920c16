"""Oracles made of a user's code or data."""

import ctypes
from collections.abc import Callable, Iterable
from operator import attrgetter
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from .._core import oracles as core
from ..domains import DomainLike, as_domain
from ..objectives.objective import make_loss
from ..objectives.problem import LinearProblem
from ..utils import validation
from ..utils.validation import Floats, check_choice, check_integer, check_number, check_vector
from .base import MAX_DIMENSION, NOISE_VARIANCES, Generators, NativeOracle, Oracle

type _Gradient = Callable[[Floats, np.random.Generator], ArrayLike]

_ARGUMENT_TYPES = (*[ctypes.POINTER(ctypes.c_double)] * 3, ctypes.c_int64)


class _Custom(Oracle):
    domain: ClassVar[Any] = property(attrgetter("_domain"))
    strong_convexity: Any = property(attrgetter("_strong_convexity"))
    optimum: Any = property(attrgetter("_optimum"))
    second_moment: Any = property(attrgetter("_second_moment"))

    def __init__(
        self,
        start: ArrayLike,
        *,
        value: Callable[[Floats], float] | None = None,
        optimum: float | None = None,
        strong_convexity: float = 0.0,
        second_moment: float | None = None,
        domain: DomainLike = None,
    ) -> None:
        if value is not None and not callable(value):
            raise TypeError(f"value must be a function of w, not {value!r}")
        size = check_integer("the size of start", np.size(start), maximum=MAX_DIMENSION)
        self._start = check_vector("start", np.atleast_1d(start), size).copy()
        self._value = value
        self._optimum = None if optimum is None else check_number("optimum", optimum)
        self._strong_convexity = check_number("strong_convexity", strong_convexity, minimum=0)
        if second_moment is not None:
            second_moment = check_number("second_moment", second_moment, minimum=0)
        self._second_moment, self._domain = second_moment, as_domain(domain)

    def __repr__(self) -> str:
        return (
            f"<{type(self).__name__} oracle: dimension {self._start.size}, "
            f"strong_convexity={self._strong_convexity:g}, domain={self._domain}>"
        )

    @property
    def start(self) -> Floats:
        return self._start.copy()

    def values(self, points: Floats) -> Floats:
        if self._value is None:
            raise ValueError("this oracle cannot evaluate F: give it a function as `value`")
        values = np.array([self._value(w) for w in points.copy()], np.float64)
        if values.size != len(points):
            raise ValueError(f"value must return one number, not an array of {values[0].shape}")
        return values.ravel()


class Function(_Custom):
    """An oracle from `gradient(w, rng)`, which takes all its randomness from the NumPy generator.

    The keywords are `value` (F, a function of w), `optimum`, `strong_convexity`, `second_moment`
    and `domain`. Traces need `value`, and experiments `optimum` too.

    >>> import tailsgd as ts
    >>> oracle = Function(lambda w, rng: w - rng.normal(3.0), start=[0.0], strong_convexity=1)
    >>> ts.sgd(oracle, steps=2000).last.round()
    array([3.])
    """

    calls_python = True

    def __init__(self, gradient: _Gradient, start: ArrayLike, **properties: Any) -> None:
        if not callable(gradient):
            raise TypeError(f"gradient must be a function of (w, rng), not {gradient!r}")
        super().__init__(start, **properties)
        self._gradient = gradient

    def native(self, generators: Generators) -> NativeOracle:
        def gradient(w: Floats, step: int, repeat: int) -> ArrayLike:
            try:
                result = self._gradient(w, generators[repeat])
                return validation.as_real_array("the gradient", result)
            except Exception as error:
                error.add_note(f"raised by the oracle at step {step}")
                raise

        return core.python(gradient), core.Noise("uniform", 0.0, 0)


class Compiled(_Custom):
    """An oracle from a Numba `cfunc` or a ctypes function, which runs without the GIL.

    Its C type is `void (const double *w, const double *noise, double *gradient, int64_t size)`.
    Each call gets `draws` new samples of the distribution `noise`, by default one per coordinate.
    It must be safe to call from several threads. The other keywords are those of `Function`.
    """

    SIGNATURE = "void(CPointer(float64), CPointer(float64), CPointer(float64), int64)"

    def __init__(
        self,
        gradient: Any,
        start: ArrayLike,
        *,
        noise: str = "gaussian",
        draws: int | None = None,
        **properties: Any,
    ) -> None:
        super().__init__(start, **properties)
        pointer = getattr(gradient, "ctypes", gradient)
        if tuple(getattr(pointer, "argtypes", None) or ()) != _ARGUMENT_TYPES:
            raise TypeError(f"gradient must be a C function of the type {self.SIGNATURE}")
        self._gradient = gradient  # owns the machine code
        self._pointer = pointer
        self._noise = check_choice("noise", noise, NOISE_VARIANCES)
        draws = self._start.size if draws is None else draws
        self._draws = check_integer("draws", draws, minimum=0, maximum=MAX_DIMENSION)

    def native(self, generators: Generators) -> NativeOracle:
        address = ctypes.cast(self._pointer, ctypes.c_void_p).value or 0
        return core.compiled(address), core.Noise(self._noise, 1.0, self._draws)


class FreshSamples(Function):
    """The regularised risk of a linear model, from a new batch (X, y) at every call.

    `batches` is a function of a NumPy generator, or an iterable. Runs and repeats all draw from the
    one iterator, so none of them sees a batch twice. `loss`, `alpha`, `fit_intercept` and `epsilon`
    are those of `LinearProblem`, and the other keywords those of `Function`.
    """

    def __init__(
        self,
        batches: Callable[[np.random.Generator], tuple[Any, Any]] | Iterable[tuple[Any, Any]],
        features: int,
        *,
        loss: str = "hinge",
        alpha: float = 1e-4,
        fit_intercept: bool = False,
        epsilon: float = 0.1,
        **properties: Any,
    ) -> None:
        make_loss(loss, epsilon)
        self._features = check_integer("features", features, maximum=MAX_DIMENSION)
        self._objective: dict[str, Any] = {
            "loss": loss,
            "alpha": check_number("alpha", alpha, minimum=0),
            "fit_intercept": validation.check_flag("fit_intercept", fit_intercept),
            "epsilon": epsilon,
        }
        if fit_intercept and properties.get("domain") is not None:
            raise ValueError("fresh samples take a domain only without an intercept")
        self._batches = batches if callable(batches) else iter(batches)
        start = np.zeros(features + fit_intercept)
        super().__init__(self._batch_gradient, start, **{"strong_convexity": alpha, **properties})

    def _batch_gradient(self, w: Floats, rng: np.random.Generator) -> Floats:
        batch = self._batches(rng) if callable(self._batches) else next(self._batches, None)
        if batch is None:
            raise ValueError("the batches ran out")
        X, y = batch
        problem = LinearProblem(X, y, **self._objective)
        if problem.features != self._features:
            raise ValueError(f"a batch has {problem.features} features, not {self._features}")
        return problem.gradient(w)
