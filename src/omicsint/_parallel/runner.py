"""Execution of many tasks on shared data: in the calling process, on joblib workers, or on a Dask cluster."""

import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from numbers import Integral
from typing import Any, Self

from joblib import Parallel, delayed
from joblib.externals.loky.process_executor import TerminatedWorkerError
from joblib.parallel import get_active_backend

from omicsint._errors import ExecutionError, InputError, Ref
from omicsint._parallel.checkpoints import CheckpointStore
from omicsint._parallel.task import CURRENT_TASK, Arrays, Task, TaskResult, reissue_warnings
from omicsint._runtime.progress import make_progress_bar

__all__ = ["Arrays", "Checkpoint", "Runner"]

Checkpoint = str | os.PathLike[str] | None
_ResultCallback = Callable[[TaskResult], None]


class Runner:
    """A context manager in which `map` applies functions to `data`, which is sent from this process once.

    Every task is single-threaded, so the results do not depend on the backend. A task must not modify `data`.

    Parameters
    ----------
    n_jobs
        The number of processes, or -1 for one per core. None follows `joblib.parallel_config`, and is otherwise 1.
        The Dask backend ignores it. A runner nested in a task is sequential if `n_jobs` is None or that task is
        itself one of several that run in parallel.
    progress
        Whether a long `map` shows a progress bar. A nested runner never does.
    checkpoint
        A directory that stores each task's result, so that the same call later runs only the missing tasks.
    """

    def __init__(
        self, data: Any, *, n_jobs: int | None = None, progress: bool = True, checkpoint: Checkpoint = None
    ) -> None:
        if n_jobs is not None and (isinstance(n_jobs, bool) or not isinstance(n_jobs, Integral) or n_jobs == 0):
            hint = f"Give a number of processes, -1 for one per core, or {Ref('None')}."
            raise InputError.from_value("n_jobs", n_jobs, hint)
        self.data = data
        self.n_jobs = n_jobs
        self.progress = progress
        self.checkpoint = checkpoint

    def __enter__(self) -> Self:
        self._exit_stack = ExitStack()
        self._issued_warnings: dict[str, str] = {}
        self._store = None if self.checkpoint is None else CheckpointStore(self.checkpoint, self.data)
        self._run_tasks = self._select_executor()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._exit_stack.close()

    def map(self, function: Callable[[Any, Any], Arrays], tasks: Sequence[Any], description: str) -> list[Arrays]:
        """Return `function(data, task)` for each of `tasks`, in order, and reissue their warnings."""
        is_parallel = self._run_tasks != self._run_sequentially
        all_tasks = [Task(index, function, argument, is_parallel) for index, argument in enumerate(tasks)]
        results = {} if self._store is None else self._store.load_results(all_tasks)
        pending_tasks = [task for task in all_tasks if task.index not in results]
        show_progress = self.progress and CURRENT_TASK.get() is None

        def store_result(result: TaskResult) -> None:
            if self._store is not None:
                self._store.save_result(result)
            results[result.task_index] = result
            progress_bar.update()

        try:
            with make_progress_bar(description, show_progress, total=len(tasks), initial=len(results)) as progress_bar:
                if pending_tasks:
                    self._run_tasks(pending_tasks, store_result)
        finally:
            records = (record for index in sorted(results) for record in results[index].warning_records)
            reissue_warnings(records, self._issued_warnings)
        return [results[task.index].arrays for task in all_tasks]

    def _select_executor(self) -> Callable[[Sequence[Task], _ResultCallback], None]:
        """Return the function that runs tasks. No process starts, and no data are sent, before the first task."""
        outer_task = CURRENT_TASK.get()
        if outer_task is not None and (self.n_jobs is None or outer_task.is_parallel):
            return self._run_sequentially
        backend, configured_n_jobs = get_active_backend()
        if type(backend).__name__ == "DaskDistributedBackend":
            from omicsint._parallel.dask_executor import DaskExecutor, is_dask_worker

            if is_dask_worker():
                return self._run_sequentially
            return self._exit_stack.enter_context(closing(DaskExecutor(backend, self.data))).run
        n_jobs = backend.effective_n_jobs(self.n_jobs or configured_n_jobs or backend.default_n_jobs)
        if n_jobs == 1:
            return self._run_sequentially
        # Within this context, joblib writes each large array once to a file that all processes memory-map.
        self._parallel = self._exit_stack.enter_context(Parallel(n_jobs, return_as="generator_unordered", batch_size=1))
        return self._run_with_joblib

    def _run_sequentially(self, tasks: Sequence[Task], on_result: _ResultCallback) -> None:
        for task in tasks:
            on_result(task.run(self.data))

    def _run_with_joblib(self, tasks: Sequence[Task], on_result: _ResultCallback) -> None:
        results = self._parallel(delayed(task.run)(self.data) for task in tasks)
        try:
            for result in results:
                on_result(result)
        except TerminatedWorkerError as error:
            raise ExecutionError(
                "A worker process died, most likely for lack of memory: each process holds one fit.",
                f"Lower {Ref('n_jobs')}. {Ref('checkpoint')} keeps finished tasks.",
            ) from error
        except BaseException as error:
            results.throw(error)  # joblib terminates its workers and re-raises.
            raise
