"""Writes the files in this directory. Run it with tailsgd at commit b57b371, and with no other.

`expected.npz` has the inputs, and each stored object's results under "<name>/<result>". The tests
compute the same results with the `evaluate_*` functions, which use public names only.
"""

import copy
import pickle
import subprocess
import sys
import tempfile
import time
import warnings
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import tailsgd as ts

DIRECTORY = Path(__file__).parent
PROTOCOLS = 2, 5
ALPHA = 0.05
FIRST_BATCH, SECOND_BATCH = slice(160), slice(160, None)
CLASSES = [-1.0, 1.0]
CHECKPOINT_SETTINGS = {  # the labels, the estimator's parameters, and `cache`
    "default": ("binary", {}, True),
    "suffix": ("binary", {"average": ts.Suffix(0.5), "tol": None, "max_iter": 12}, True),
    "multiclass": ("text", {"n_jobs": 2}, True),
    "no_cache": ("binary", {}, False),
}
ESTIMATOR_ATTRIBUTES = (
    *("coef_", "intercept_", "objective_", "gap_", "n_iter_", "t_", "classes_"),
    *("n_features_in_", "feature_names_in_", "alpha_", "alphas_", "cv_scores_"),
)
ESTIMATOR_METHODS = "predict", "decision_function", "predict_proba"


def make_inputs():
    rng = np.random.default_rng(2027)
    X = rng.normal(size=(240, 5)) * [1, 2, 0.5, 1, 1] + [0, 0, 0, 3, 0]
    X[:, 4] += X[:, 0]
    targets = X[:, 0] - 0.4 * X[:, 1] + 0.6 * rng.normal(size=240)
    # Column 0 or 1 of the wide matrix gives the class, and four others of 2,000 are noise.
    noise_columns = np.sort(rng.choice(np.arange(2, 2000), (240, 4), replace=False))
    return {
        "X": X,
        "targets": targets,
        "binary": np.sign(targets),
        "text": np.array(["oak", "ash", "elm"])[np.digitize(targets, [-0.5, 0.8])],
        "wide_indices": np.c_[targets > 0, noise_columns].astype(np.int32),
        "wide_values": rng.uniform(0.5, 1.5, (240, 5)),
    }


def get_features(name, inputs):
    """X in the form that the object of this name was fitted on."""
    if "frame" in name:
        return pd.DataFrame(inputs["X"], columns=["age", "mass", "width", "depth", "span"])
    if "csr" in name:
        values, indices = inputs["wide_values"], inputs["wide_indices"]
        offsets = np.arange(0, values.size + 1, values.shape[1], dtype=np.int32)
        return sp.csr_array((values.ravel(), indices.ravel(), offsets), (len(values), 2000))
    return inputs["X"]


def make_fitted_estimators(inputs):
    X, targets, binary, text = (inputs[key] for key in ("X", "targets", "binary", "text"))
    frame = get_features("frame", inputs)

    def fit_classifier(loss="hinge", X=X, y=binary, **parameters):
        return ts.SGDClassifier(loss, alpha=ALPHA, **parameters).fit(X, y)

    def fit_regressor(loss, **parameters):
        return ts.SGDRegressor(loss, alpha=ALPHA, **parameters).fit(X, targets)

    fixed_epochs = {"max_iter": 5, "tol": None}
    return {
        "binary": fit_classifier(),
        "multiclass_frame": fit_classifier("log_loss", frame, text),
        "balanced": fit_classifier("modified_huber", y=text, class_weight="balanced"),
        "class_weight": fit_classifier(class_weight={-1: 1.0, 1: 3.0}, average=ts.Suffix(0.25)),
        "ball": fit_classifier("squared_hinge", domain=ts.Ball(0.5)),
        "l1_ball": fit_classifier(domain=ts.L1Ball(1.0)),
        "box": fit_regressor("huber", domain=ts.Box(np.full(5, -0.1), 0.5)),
        "simplex": fit_regressor("squared_error", domain=ts.Simplex(2.0)),
        "schedule": fit_classifier(learning_rate=ts.Halving(ts.InverseSqrt(0.1)), **fixed_epochs),
        "invscaling": fit_regressor("squared_error", learning_rate="invscaling", **fixed_epochs),
        "classifier_cv": ts.SGDClassifierCV(alphas=[ALPHA, 1.0], cv=3).fit(X, binary),
        "regressor_cv": ts.SGDRegressorCV(alphas=[ALPHA, 1.0], cv=3).fit(X, targets),
        "svm": ts.LinearSVM(C=0.5).fit(X, binary),
        "svm_multiclass_frame": ts.LinearSVM("log_loss", class_weight="balanced").fit(frame, text),
        "svr": ts.LinearSVR(epsilon=0.2).fit(X, targets),
    }


def make_online_estimators(inputs):
    def learn_first_batch(name, estimator):
        X, y = get_features(name, inputs)[FIRST_BATCH], inputs["binary"][FIRST_BATCH]
        return estimator.partial_fit(X, y, classes=CLASSES)

    estimators = {
        "online_dense": ts.SGDClassifier("log_loss", alpha=ALPHA),
        "online_csr": ts.SGDClassifier(alpha=ALPHA),
        "online_threads": ts.SGDClassifier(alpha=ALPHA, n_jobs=2),
        "online_schedule": ts.SGDClassifier(alpha=ALPHA, learning_rate=ts.InverseTime(offset=100)),
        "online_coef_read": ts.SGDClassifier(alpha=ALPHA),
        "online_after_fit": ts.SGDClassifier(alpha=ALPHA).fit(inputs["X"], inputs["binary"]),
    }
    estimators = {name: learn_first_batch(name, value) for name, value in estimators.items()}
    assert estimators["online_coef_read"].coef_.any()
    return estimators


def make_problem(name, inputs):
    """The problem of the Run or Solution of this name."""
    if "oracle" in name:
        return ts.oracles.AbsQuadratic(3, noise="gaussian", scale=0.5)
    X = get_features(name, inputs)
    return ts.LinearProblem(X, inputs["binary"], loss="log_loss", alpha=ALPHA, fit_intercept=True)


def make_values():
    """Objects that compare by value."""
    values = [
        *(ts.Last(), ts.Uniform(), ts.Suffix(0.25), ts.LastK(7), ts.Window(3, 9, 1)),
        *(ts.PolynomialDecay(2), ts.AnytimeSuffix()),
        *(ts.Constant(0.1), ts.InverseTime(2, 5), ts.InverseSqrt(0.5, 1)),
        *(ts.InversePower(0.5, 0.75, 2), ts.LinearDecay(0.1), ts.Halving(ts.InverseSqrt())),
        *(ts.Ball(2), ts.Box([-1, 0, -2], 1), ts.L1Ball(3), ts.Simplex(2)),
        *(ts.oracles.NoisyQuadratic(2), ts.oracles.AbsQuadratic(3, noise="sign")),
        *(ts.oracles.OneSidedQuadratic(), ts.oracles.Absolute(2, slope=3)),
        *(ts.oracles.RakhlinCorner(), ts.oracles.RakhlinInterior(2)),
        *(ts.oracles.HarveyStaircase(8), ts.oracles.GaussianLinear(4)),
    ]
    return {type(value).__name__: value for value in values}


def make_unfitted_estimators():
    return {
        "unfitted_classifier": ts.SGDClassifier("log_loss", alpha=ALPHA, average=ts.LastK(50)),
        "unfitted_regressor": ts.SGDRegressor(alpha=ALPHA, domain=ts.Ball(3)),
        "unfitted_classifier_cv": ts.SGDClassifierCV(alphas=[ALPHA], cv=2),
        "unfitted_regressor_cv": ts.SGDRegressorCV(alphas=[ALPHA], cv=2),
        "unfitted_svm": ts.LinearSVM(C=2),
        "unfitted_svr": ts.LinearSVR(alpha=ALPHA),
    }


def make_other_objects(inputs):
    """Objects that only pickle stores."""
    X, binary, progress = inputs["X"], inputs["binary"], []
    history = ts.SGDClassifier(alpha=ALPHA, callback=progress.append).fit(X, binary).history_
    averages = {"suffix": ts.Suffix(0.5), "uniform": ts.Uniform(), "decay": ts.PolynomialDecay(3)}

    def run_sgd(name, **settings):
        problem, schedule = make_problem(name, inputs), ts.InverseTime(offset=100)
        return ts.sgd(problem, 1000, schedule=schedule, averages=averages, trace=5, **settings)

    with warnings.catch_warnings(record=True, action="always") as caught:
        ts.solve(make_problem("dense", inputs), "gd", max_iter=2)
    return {
        "pipeline": make_pipeline(StandardScaler(), ts.SGDClassifier(alpha=ALPHA)).fit(X, binary),
        "path": ts.sgd_path(X, binary, [ALPHA, 1.0]),
        "function_domain": ts.SGDClassifier(alpha=ALPHA, domain=np.abs, tol=None, max_iter=3).fit(
            X, binary
        ),
        "finished_run": run_sgd("dense"),
        "paused_run": run_sgd("dense", stop_after=700, seed=3),
        "paused_run_csr": run_sgd("csr", stop_after=700, domain=ts.Ball(1)),
        "paused_run_oracle": run_sgd("oracle", stop_after=700),
        "trace": run_sgd("dense", sampling="iid").trace,
        "solution": ts.solve(make_problem("dense", inputs)),
        "problem": make_problem("dense", inputs),
        "problem_csr": make_problem("csr", inputs),
        "hessian": make_problem("dense", inputs).hessian(np.full(6, 0.1)),
        "function": ts.Function(np.cosh, np.sinh, [1.0], strong_convexity=1, domain=ts.Ball(2)),
        "progress": progress[-1],
        "history": history,
        "warning": caught[0].message,
    }


def get_attributes(value, *names):
    return {name: getattr(value, name) for name in names}


def evaluate_estimator(estimator, X):
    methods = [name for name in ESTIMATOR_METHODS if hasattr(estimator, name)]
    attributes = [name for name in ESTIMATOR_ATTRIBUTES if hasattr(estimator, name)]
    predictions = {name: getattr(estimator, name)(X) for name in methods}
    return predictions | get_attributes(estimator, *attributes)


def evaluate_second_batch(name, estimator, inputs):
    """Calls `partial_fit` once more, and returns the scores of all rows."""
    X = get_features(name, inputs)
    estimator.partial_fit(X[SECOND_BATCH], inputs["binary"][SECOND_BATCH])
    return estimator.decision_function(X)


def evaluate_trace(trace):
    objectives = {f"objective.{name}": trace[name] for name in trace.objective}
    return objectives | {"trace_steps": trace.steps, "passes": trace.passes}


def evaluate_run(run):
    return get_attributes(run, "last", "steps") | run.averages | evaluate_trace(run.trace)


def evaluate_object(name, value, inputs):
    """The results of one of `make_other_objects`."""
    match name:
        case "pipeline" | "function_domain":
            return evaluate_estimator(value, inputs["X"])
        case "path":
            scores = [estimator.decision_function(inputs["X"]) for estimator in value]
            return {"alphas": [estimator.alpha for estimator in value], "scores": scores}
        case "finished_run":
            return evaluate_run(value)
        case "paused_run" | "paused_run_csr" | "paused_run_oracle":
            resumed = evaluate_run(ts.resume(make_problem(name, inputs), value))
            return evaluate_run(value) | {f"resumed.{key}": resumed[key] for key in resumed}
        case "trace":
            return evaluate_trace(value) | {"seconds": value.seconds}
        case "solution":
            names = "w", "value", "lower_bound", "gap", "converged", "iterations"
            return get_attributes(value, *names) | evaluate_trace(value.trace)
        case "problem" | "problem_csr":
            run = ts.sgd(value, 100, schedule=ts.Constant(0.01))
            return {"w": run.last, "F": value.value(run.last), "gradient": value.gradient(run.last)}
        case "hessian":
            return {"matrix": np.asarray(value), "product": value @ np.arange(6.0)}
        case "function":
            return {"gradient": value.gradient([0.5])} | get_attributes(
                value, "start", "strong_convexity"
            )
        case "progress":
            names = "epoch", "seconds", "objective", "gap", "coef", "intercept"
            return get_attributes(value, *names)
        case "history":
            return {"records": [[r.epoch, r.seconds, r.objective, r.gap] for r in value]}
        case "warning":
            return {"message": str(value), "is_public": isinstance(value, ts.ConvergenceWarning)}
    raise ValueError(f"unknown object name {name!r}")


def fit_with_checkpoint(name, inputs, path, callback=None, is_interrupted=False):
    """With `is_interrupted`, the source raises KeyboardInterrupt after its first batch."""
    label_key, parameters, cache = CHECKPOINT_SETTINGS[name]

    def generate_batches():
        yield inputs["X"][FIRST_BATCH], inputs[label_key][FIRST_BATCH]
        if is_interrupted:
            raise KeyboardInterrupt
        yield inputs["X"][SECOND_BATCH], inputs[label_key][SECOND_BATCH]

    estimator = ts.SGDClassifier(alpha=ALPHA, callback=callback, **parameters)
    return ts.fit_stream(estimator, generate_batches(), cache=cache, checkpoint=path)


def write_checkpoint(name, inputs):
    """Interrupts a fit, keeps its checkpoint, and returns the results of resuming from it."""
    path, epochs = DIRECTORY / "checkpoints" / f"{name}.ckpt", []
    is_cached = CHECKPOINT_SETTINGS[name][2]

    def interrupt_fit(progress):
        time.sleep(0.5)  # exceeds the minimum interval between two saves
        epochs.append(progress.epoch)
        if len(epochs) == (9 if name == "suffix" else 3):  # 9 is inside the suffix's window
            raise KeyboardInterrupt

    path.unlink(missing_ok=True)
    with suppress(KeyboardInterrupt):
        fit_with_checkpoint(name, inputs, path, interrupt_fit, is_interrupted=not is_cached)
    content = path.read_bytes()
    epochs.clear()
    resumed = fit_with_checkpoint(name, inputs, path, lambda state: epochs.append(state.epoch))
    path.write_bytes(content)
    return evaluate_estimator(resumed, inputs["X"]) | {"epochs": epochs}


def write_command_model(solver, inputs):
    path = DIRECTORY / "models" / f"command_{solver}.npz"
    with tempfile.NamedTemporaryFile(suffix=".svm") as data_file:
        ts.save_svmlight(data_file.name, inputs["X"], inputs["binary"])
        arguments = [data_file.name, "-o", path, "--solver", solver, "--alpha", str(ALPHA)]
        subprocess.run([sys.executable, "-m", "tailsgd", "train", *arguments], check=True)


def main():
    inputs, results = make_inputs(), {}
    for subdirectory in "models", "checkpoints":
        (DIRECTORY / subdirectory).mkdir(exist_ok=True)
    estimators = make_fitted_estimators(inputs) | make_online_estimators(inputs)
    other_objects = make_other_objects(inputs)
    objects = estimators | other_objects | make_unfitted_estimators() | make_values()

    # Pickles come first, because reading an online estimator's attributes changes its state.
    with zipfile.ZipFile(DIRECTORY / "pickles.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, value in objects.items():
            for protocol in PROTOCOLS:
                archive.writestr(f"{name}.{protocol}.pkl", pickle.dumps(value, protocol))
    for name, estimator in estimators.items():
        ts.save(estimator, DIRECTORY / "models" / f"{name}.npz")
        results[name] = copy.deepcopy(evaluate_estimator(estimator, get_features(name, inputs)))
        if name.startswith("online"):
            results[f"{name}.continued"] = {
                "scores": evaluate_second_batch(name, estimator, inputs)
            }
    for solver in "exact", "sgd":
        write_command_model(solver, inputs)
        estimator = ts.load(DIRECTORY / "models" / f"command_{solver}.npz")
        results[f"command_{solver}"] = evaluate_estimator(estimator, inputs["X"])
    for name, value in other_objects.items():
        results[name] = evaluate_object(name, value, inputs)
    for name in CHECKPOINT_SETTINGS:
        results[f"checkpoint_{name}"] = write_checkpoint(name, inputs)

    arrays = {}
    for name, values in (results | {"inputs": inputs}).items():
        for key, value in values.items():
            array = np.asarray(value)
            arrays[f"{name}/{key}"] = array.astype(str) if array.dtype == object else array
    np.savez_compressed(DIRECTORY / "expected.npz", allow_pickle=False, **arrays)


if __name__ == "__main__":
    main()
