"""Threads, fork, exit, a kill, and a cap on memory. What could end a process gets its own."""

import signal
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse as sp

import tailsgd as ts
from samples import make_data

pytestmark = pytest.mark.no_sanitizer

PREAMBLE = """
import os, resource, signal, sys, threading, time
import numpy as np, scipy.sparse as sp, tailsgd as ts
X = np.random.default_rng(0).normal(size=(20_000, 25))  # large enough to be shared by threads
y = np.sign(X[:, 0] + X[:, 1] ** 3)
"""


def run_script(script, *arguments):
    command = [sys.executable, "-c", PREAMBLE + textwrap.dedent(script), *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=300)


def assert_runs_cleanly(script):
    result = run_script(script)
    assert (result.returncode, result.stderr) == (0, "")


def test_fits_on_several_threads_equal_fits_on_one():
    X, y = make_data(3000, 30)
    rows, problem = sp.csr_array(X), ts.LinearProblem(X, y, alpha=0.01)
    fitted = ts.LinearSVM().fit(X, y)
    jobs = 3 * [
        lambda: ts.sgd(problem, epochs=20).last,
        lambda: ts.sgd(problem, epochs=2, schedule=lambda t: 1 / t).last,
        lambda: ts.solve(problem).w,
        lambda: ts.SGDClassifier(alpha=0.01, solver="sgd").fit(rows, y).coef_,
        lambda: ts.LinearSVM(n_jobs=2).fit(rows, np.arange(3000) % 3).coef_,
        lambda: fitted.decision_function(rows),
    ]
    with ThreadPoolExecutor(6) as pool:
        for job, result in zip(jobs, pool.map(lambda job: job(), jobs), strict=True):
            np.testing.assert_array_equal(result, job())


def test_threads_take_turns_on_one_stream():
    X, y = make_data(5000, 30, loss="squared_error")
    shared, alone = (ts.SGDRegressor().partial_fit(X, y) for _ in range(2))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: shared.partial_fit(X, y).predict(X), range(40)))
    for _ in range(40):
        alone.partial_fit(X, y)
    np.testing.assert_array_equal(shared.coef_, alone.coef_)


def test_threaded_fits_work_after_fork():
    assert_runs_cleanly("""
        import warnings
        warnings.filterwarnings("ignore", ".*fork", DeprecationWarning)  # BLAS's idle threads
        labels = np.digitize(y + X[:, 2], [-1, 1])
        fit = lambda: [
            estimator_class(n_jobs=2).fit(X, labels).decision_function(X).sum()
            for estimator_class in (ts.SGDClassifier, ts.LinearSVM)
        ]
        before = fit()
        if os.fork() == 0:
            signal.alarm(200)
            os._exit(fit() != before)
        assert os.wait()[1] == 0
    """)


@pytest.mark.parametrize(
    "call",
    [
        "ts.sgd(problem, 10)",
        "ts.sgd(problem, 10**15)",
        "ts.solve(problem, tol=0)",
    ],
)
def test_python_can_exit_while_a_daemon_thread_trains(call):
    assert_runs_cleanly(f"""
        problem = ts.LinearProblem(X, y, n_jobs=2)
        ts.sgd, ts.solve
        def train():
            while True:
                {call}
        class SlowToExit:  # gives the thread time to ask for the GIL
            def __del__(self, sleep=time.sleep):
                sleep(0.1)
        sys.slow = SlowToExit()
        threading.Thread(target=train, daemon=True).start()
        time.sleep(0.1)
    """)


def test_a_kill_during_a_save_leaves_the_earlier_file(tmp_path):
    path = tmp_path / "model"
    ts.save(ts.LinearSVM().fit(*make_data()), path)
    earlier = path.read_bytes()
    script = """
        model = ts.LinearSVM().fit(X, y)
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)  # the write that passes the limit is fatal
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        ts.save(model, sys.argv[1])
    """
    assert run_script(script, path).returncode == -signal.SIGXFSZ
    assert path.read_bytes() == earlier


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
def test_limits_are_rejected_before_memory_runs_out():
    assert_runs_cleanly("""
        import pytest
        ts.SGDClassifier, ts.LinearSVM, ts.LinearProblem
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + 2**30, used + 2**30))

        wide = lambda columns: sp.csr_array(([1.0, 2.0], [0, 1], [0, 1, 2]), (2, columns))
        stream = lambda X, y: ts.SGDRegressor().partial_fit(X, y)
        for call in ts.LinearProblem, ts.SGDClassifier().fit, ts.LinearSVM().fit, stream:
            with pytest.raises(ValueError, match="GB of memory"):
                call(wide(2**32), [1, -1])
            with pytest.raises(ValueError, match="the limit is 4,294,967,296"):
                call(wide(2**32 + 1), [1, -1])
        with pytest.raises(ValueError, match="more than 65,536 classes"):
            ts.SGDClassifier().fit(np.ones((70_000, 1)), np.arange(70_000))

        huge_batches = ts.SGDClassifier(batch_size=2**24, max_iter=1, tol=None)
        assert huge_batches.fit(X[:40], np.arange(40)).coef_.shape == (40, 25)
        with pytest.raises(ValueError, match="batch_size times the number of models"):
            huge_batches.fit(X[:, :1], np.arange(len(X)))
    """)
