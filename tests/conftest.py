import signal

import pytest

from routes import ROUTES, fit_dask

# A job in the background starts with Ctrl-C ignored, and the tests that send it would never end.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="module")
def dask_client(tmp_path_factory):
    """The client of two workers in this process, on loopback. It is not Dask's default client."""
    from distributed import Client, LocalCluster

    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            processes=False,
            protocol="tcp://",
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            worker_dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            local_directory=tmp_path_factory.mktemp("dask"),
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def fit_route(request, route):
    """`fit_route(estimator, X, y, sample_weight=None)`, for the test's `route` parameter."""
    if route != "dask":
        return ROUTES[route]
    client = request.getfixturevalue("dask_client")
    return lambda *arguments: fit_dask(client, *arguments)
