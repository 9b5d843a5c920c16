"""Rounds and network bytes of a Dask fit, by the number of shards: python bench/cluster.py

Bytes are all the traffic on the loopback interface during the rounds, Dask's own included.
"""

import argparse
import itertools
import os
import signal
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from distributed import Client, LocalCluster, get_client

import tailsgd as ts
import tailsgd.distributed
from harness import add_cases_option, make_noisy_labels, make_sparse_rows, print_table

ORDERS = "shuffled", "by label", "by label, a worker killed"


def load_problems(options: argparse.Namespace) -> Iterator[tuple[str, Any, Any, float, float]]:
    """Each one's name, X, y, alpha and optimum."""
    if options.cases is None:
        X = make_sparse_rows(50_000, 20_000, 50, np.float64)
        y = make_noisy_labels(X)
        yield "generated", X, y, 1e-5, ts.solve(ts.LinearProblem(X, y, alpha=1e-5)).lower_bound
        return
    for name in options.names:
        known = options.cases.optima()[name]
        yield name, *options.cases.load(name), known["alpha"], known["no_intercept"][0]


def measure_fit(X: Any, y: Any, alpha: float, optimum: float, shards: int, order: str) -> list[Any]:
    rows = np.random.default_rng(0).permutation(len(y)) if order == "shuffled" else np.argsort(y)
    client, sent = get_client(), []
    client.wait_for_workers(len(client.cluster.workers))
    process_ids = client.run(os.getpid)

    def record_round(progress: Any) -> None:
        sent.append(psutil.net_io_counters(pernic=True)["lo"].bytes_sent)
        if order.endswith("killed") and progress.epoch == 3:
            held = client.has_what()
            os.kill(process_ids[max(held, key=lambda worker: len(held[worker]))], signal.SIGKILL)

    clf = ts.SGDClassifier(alpha=alpha, fit_intercept=False, callback=record_round)
    with tempfile.TemporaryDirectory() as directory:
        paths = [Path(directory, f"{shard}.svm") for shard in range(shards)]
        for path, part in zip(paths, np.array_split(rows, shards), strict=True):
            ts.save_svmlight(path, X[part], y[part])
        tailsgd.distributed.fit(clf, paths)
    within = next((r.epoch for r in clf.history_ if r.objective <= 1.01 * optimum), "never")
    error, gap = clf.objective_ / optimum - 1, clf.gap_ / clf.objective_
    megabytes = (sent[-1] - sent[0]) / (len(sent) - 1) / 1e6
    return [shards, order, within, clf.n_iter_, f"{error:.3%}", f"{gap:.2%}", megabytes]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_cases_option(parser)
    parser.add_argument("--names", nargs="+", default=["ijcnn1", "imdb"], help="of the cases")
    parser.add_argument("--shards", nargs="+", type=int, default=[2, 4, 8, 16, 32, 64])
    parser.add_argument("--workers", type=int, default=2)
    options = parser.parse_args()
    header = ["data", "shards", "order", "rounds to 1%", "rounds", "error", "gap", "MB a round"]
    cluster = LocalCluster(
        n_workers=options.workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    )
    with cluster, Client(cluster):
        settings = list(itertools.product(options.shards, ORDERS))
        print_table(
            header,
            (
                [name, *measure_fit(*rest, *s)]
                for name, *rest in load_problems(options)
                for s in settings
            ),
        )


if __name__ == "__main__":
    main()
