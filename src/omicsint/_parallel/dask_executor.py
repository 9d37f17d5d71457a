"""Execution of tasks as futures on the Dask cluster that joblib is configured with.

Only the client and the options of joblib's backend are used. The backend itself blocks indefinitely once Dask cancels
a task, and scatters the data again for each call.

The data travel in a worker plugin, which the scheduler hands once to each present and future worker. Scattered data
would attract all tasks to one worker, lose their idle replicas to Dask's memory manager, and die with their last copy.
"""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from typing import Any
from uuid import uuid4

import distributed

from omicsint._errors import ExecutionError, Ref
from omicsint._parallel.task import Task, TaskResult

WORKER_TIMEOUT_SECONDS = 60.0
"""The time to wait on a cluster without workers, unless joblib's `wait_for_workers_timeout` is longer."""


def is_dask_worker() -> bool:
    """Return whether the caller is a Dask task, in which waiting for other tasks could deadlock the cluster."""
    with suppress(ValueError):
        return distributed.get_worker() is not None
    return False


@dataclass
class _DataPlugin(distributed.WorkerPlugin):
    data: Any


@dataclass
class _CleanupPlugin(distributed.SchedulerPlugin):
    """Removes the data plugin `name`, and itself, when the client disconnects without having done so."""

    name: str
    client_id: str

    def remove_client(self, scheduler: Any, client: str) -> None:
        if client == self.client_id:
            scheduler.loop.add_callback(scheduler.unregister_worker_plugin, None, self.name)
            scheduler.loop.add_callback(scheduler.remove_plugin, self.name)


def _run_task(task: Task, plugin_name: str) -> TaskResult:
    plugin: Any = distributed.get_worker().plugins[plugin_name]
    return task.run(plugin.data)


class DaskExecutor:
    """Sends `data` to the cluster before the first task, and leaves the scheduling of the tasks to Dask."""

    def __init__(self, backend: Any, data: Any) -> None:
        self._client = backend.client
        self._submit_options = backend.submit_kwargs | {"pure": False}
        self._timeout = max(WORKER_TIMEOUT_SECONDS, backend.wait_for_workers_timeout or 0)
        self._data = data
        self._plugin_name = ""

    def close(self) -> None:
        """Remove the data from the scheduler and the workers."""
        if self._plugin_name and self._client.status == "running":
            self._client.unregister_scheduler_plugin(self._plugin_name)
            with suppress(OSError):  # A worker has left.
                self._client.unregister_worker_plugin(self._plugin_name)

    def run(self, tasks: Sequence[Task], on_result: Callable[[TaskResult], None]) -> None:
        """Call `on_result` with each task's result, in order of completion. Dask reruns the tasks of a dead worker."""
        self._check_connection()
        if not self._plugin_name:
            self._plugin_name = name = f"omicsint-{uuid4().hex}"
            self._client.register_plugin(_CleanupPlugin(name, self._client.id), name)
            try:
                self._client.register_plugin(_DataPlugin(self._data), name)
            except OSError:  # A worker left, which ends the broadcast before the others have confirmed it.
                self._client.register_plugin(_DataPlugin(self._data), name)
        completed: SimpleQueue[Any] = SimpleQueue()
        with ExitStack() as cleanup:
            for task in tasks:
                options = {"priority": -task.index} | self._submit_options
                future = self._client.submit(_run_task, task, self._plugin_name, **options)
                cleanup.callback(future.release)
                future.add_done_callback(completed.put)
            for _ in tasks:
                on_result(self._wait_for_result(completed))

    def _wait_for_result(self, completed: SimpleQueue[Any]) -> TaskResult:
        deadline = time.monotonic() + self._timeout
        while time.monotonic() < deadline:
            try:
                future = completed.get(timeout=1)
                self._check_connection()
                result = future.result(timeout=self._timeout)
                future.release()  # Dask would compute a result that is still referenced again if its worker died.
                return result
            except TimeoutError:  # The result died with its worker, and is being computed again.
                if future.status == "error":
                    raise
                completed.put(future)
            except Empty:
                self._check_connection()
            except distributed.KilledWorker as error:
                raise ExecutionError(
                    "Dask workers died repeatedly while running one task, most likely for lack of memory.",
                    f"Give the workers more memory or fewer threads, and see their logs. {Ref('checkpoint')} keeps "
                    "finished tasks.",
                ) from error
            if self._client.nthreads():
                deadline = time.monotonic() + self._timeout
        raise ExecutionError(
            f"The Dask cluster has had no worker for {self._timeout:g} seconds.",
            "Start one, or wait longer with `parallel_config(backend='dask', wait_for_workers_timeout=...)`.",
        )

    def _check_connection(self) -> None:
        if self._client.status != "running":
            raise ExecutionError("The connection to the Dask scheduler is closed.", "Connect a new `Client`.")
