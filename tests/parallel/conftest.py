"""Fixtures for the tests of `Runner` on each backend."""

import multiprocessing
import sys
from contextlib import contextmanager

import pytest
from joblib import parallel_config
from joblib.externals.loky import get_reusable_executor
from support.parallel_tasks import LoggedData


@pytest.fixture
def data(tmp_path):
    return LoggedData(tmp_path)


@pytest.fixture(scope="module", autouse=True)
def shared_process_pool():
    """Memory-map even the smallest array in all tests, so that they can reuse the same processes."""
    with parallel_config(max_nbytes=0):
        yield
    get_reusable_executor(reuse=True).shutdown(kill_workers=True)


@pytest.fixture(scope="session")
def start_dask_cluster():
    """Return a context manager that starts a `LocalCluster` on the loopback interface, and yields its client."""
    distributed = pytest.importorskip("distributed")
    import dask

    # The active memory manager, which drops replicas, runs often enough to act during a test.
    settings = {"distributed.scheduler.active-memory-manager.interval": "50ms"}
    if sys.platform != "win32":
        # Workers that are forked from a process with omicsint imported start quickly, also after being killed.
        multiprocessing.set_forkserver_preload(["omicsint", "distributed"])
        settings["distributed.worker.multiprocessing-method"] = "forkserver"

    @contextmanager
    def start_cluster(n_workers, **options):
        options |= {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50, "memory_limit": 0}
        options |= {"scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"}}
        with (
            dask.config.set(settings),
            distributed.LocalCluster(n_workers=n_workers, **options) as cluster,
            distributed.Client(cluster) as client,
        ):
            yield client

    return start_cluster


@pytest.fixture(scope="module")
def two_worker_client(start_dask_cluster):
    with start_dask_cluster(2, threads_per_worker=2) as client:
        yield client


@pytest.fixture
def dask_client(two_worker_client):
    two_worker_client.wait_for_workers(2)
    with parallel_config(backend="dask", client=two_worker_client):
        yield two_worker_client
