"""The return values, errors and warnings of tasks, on every backend."""

import warnings

import numpy as np
import pytest
from joblib import parallel_config
from sklearn.exceptions import ConvergenceWarning
from support import parallel_tasks as tasks
from support.parallel_tasks import run_tasks

from omicsint._errors import (
    DependencyError,
    ExecutionError,
    InputError,
    InputNotFoundError,
    InputTypeError,
    InputWarning,
    warn,
)
from omicsint._parallel.runner import Runner
from omicsint._runtime.files import InputIsADirectoryError
from omicsint._runtime.memory import InsufficientMemoryError

ERROR_TYPES = [
    InputError,
    InputTypeError,
    InputNotFoundError,
    InputIsADirectoryError,
    ExecutionError,
    DependencyError,
    InsufficientMemoryError,
]


@pytest.fixture(params=["sequential", "threading", "loky", "dask"])
def backend(request):
    if request.param == "dask":
        request.getfixturevalue("dask_client")
        yield request.param
    else:
        with parallel_config(request.param):
            yield request.param


def test_object_arrays_are_refused():
    with pytest.raises(TypeError, match="objects as 'names'"):
        run_tasks(None, lambda data, argument: {"names": np.array(["a"], dtype=object)}, [0])


@pytest.mark.usefixtures("backend")
def test_warnings_are_reissued_once_and_limited_per_origin():
    with pytest.warns() as caught, Runner(None, n_jobs=2) as runner:  # noqa: PT031
        runner.map(tasks.issue_warnings, range(20), "Test")
        runner.map(tasks.issue_warnings, range(20), "Test")
    assert [record.category for record in caught] == [ConvergenceWarning, *[InputWarning] * 4]
    assert str(caught[1].message) == "Sample 's0' is at distance 0.0."
    assert caught[2].message.template == tasks.WARNING_TEMPLATE
    assert str(caught[2].message) == "Set `replay=False`."
    assert str(caught[4].message).endswith("are not shown.")
    assert {record.filename for record in caught} == {__file__}


@pytest.mark.parametrize("is_nested", [False, True])
def test_similar_warnings_from_different_lines_are_all_reissued(is_nested):
    def issue_warnings(data, argument):
        warn("Warning 1.")
        warn("Warning 2.")
        warn("Warning 3.")
        warn("Warning 4.")
        return {}

    def run_nested_runner(data, argument):
        return run_tasks(data, issue_warnings, [argument])[0]

    with pytest.warns(InputWarning) as caught:
        run_tasks(None, run_nested_runner if is_nested else issue_warnings, [0])
    assert [str(record.message) for record in caught] == [f"Warning {number}." for number in range(1, 5)]


def test_warning_ignored_by_module_is_not_reissued():
    with pytest.warns(InputWarning) as caught:  # noqa: PT031
        warnings.filterwarnings("ignore", category=ConvergenceWarning, module="support.parallel_tasks")
        run_tasks(None, tasks.issue_warnings, [0])
    assert [record.category for record in caught] == [InputWarning] * 2


def test_typed_errors_keep_their_fields(backend):
    # loky restarts its workers after each error, which takes seconds.
    for error_type in [InsufficientMemoryError] if backend == "loky" else ERROR_TYPES:
        expected = error_type.from_value("n_jobs", [1], tasks.WARNING_TEMPLATE)
        with pytest.raises(error_type) as caught:
            run_tasks(None, tasks.raise_error, [expected], n_jobs=2)
        error = caught.value
        assert type(error) is error_type
        assert (error.template, error.parameter, error.value) == (expected.template, "n_jobs", [1])
        assert str(error) == "`n_jobs` is [1]. Set `replay=False`."
