"""Resuming from checkpoints, and the fingerprints that name them."""

import os
import subprocess
import sys
import threading

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from support import parallel_tasks as tasks
from support.cohorts import QUICK_MKL
from support.errors import raises_input_error
from support.parallel_tasks import PREFIX_SUMS, compute_prefix_sums, make_dataset, run_tasks
from support.paths import TESTS_DIRECTORY

import omicsint as oi
from omicsint._errors import InputWarning
from omicsint._parallel import checkpoints
from omicsint._parallel.checkpoints import compute_fingerprint


def test_new_process_resumes_and_imports_torch_only_when_needed(tmp_path):
    run_tasks(make_dataset(), tasks.fit_model, [oi.models.MKLClassifier(**QUICK_MKL)], checkpoint=tmp_path)
    (path,) = tmp_path.iterdir()
    inode = path.stat().st_ino
    code = f"""
import sys
import omicsint as oi
from support.cohorts import QUICK_MKL
from support.parallel_tasks import fit_model, get_thread_counts, make_dataset, run_tasks

run_tasks(make_dataset(), fit_model, [oi.models.MKLClassifier(**QUICK_MKL)], checkpoint={str(tmp_path)!r})
run_tasks(None, lambda data, argument: {{}}, [0])
print("torch" in sys.modules, "distributed" in sys.modules, max(run_tasks(None, get_thread_counts, [0])[0]["counts"]))
print(sys.modules["torch"].get_num_threads())
"""
    environment = os.environ | {"OMP_NUM_THREADS": "2", "MKL_DYNAMIC": "FALSE", "PYTHONHASHSEED": "7"}
    environment["PYTHONPATH"] = os.pathsep.join([str(TESTS_DIRECTORY), *sys.path])
    output = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert output.split() == ["False", "False", "1", "2"]
    assert [path.stat().st_ino for path in tmp_path.iterdir()] == [inode]


def test_interrupted_run_resumes_with_the_missing_tasks(data, tmp_path):
    checkpoint = tmp_path / "parent" / "run"
    (tmp_path / "interrupt").touch()
    with pytest.raises(KeyboardInterrupt):
        compute_prefix_sums(data, checkpoint=checkpoint)
    (tmp_path / "interrupt").unlink()
    assert compute_prefix_sums(data, checkpoint=checkpoint) == PREFIX_SUMS
    loaded_results = run_tasks(data, tasks.sum_prefix, [4], checkpoint=checkpoint, n_jobs=2)
    assert data.read_log("ran") == [0, 1, 2, 3, 3, 4, 5]
    np.testing.assert_equal(loaded_results, run_tasks(data, tasks.sum_prefix, [4]))


def test_other_data_functions_and_versions_reuse_nothing(data, tmp_path, monkeypatch):
    checkpoint = tmp_path / "run"
    compute_prefix_sums(data, checkpoint=checkpoint)
    compute_prefix_sums(data, lambda data, index: tasks.sum_prefix(data, index), checkpoint=checkpoint)
    data.values[-1] += 1
    compute_prefix_sums(data, checkpoint=checkpoint)
    monkeypatch.setattr(checkpoints, "version", lambda name: "99")
    compute_prefix_sums(data, checkpoint=checkpoint)
    assert data.read_log("ran") == list(range(6)) * 4


def test_corrupt_checkpoint_is_recomputed(data, tmp_path):
    run_tasks(data, tasks.sum_prefix, [4], checkpoint=tmp_path / "run")
    run_tasks(data, tasks.sum_prefix, [5], checkpoint=tmp_path / "other")
    (path,) = (tmp_path / "run").iterdir()
    (other_path,) = (tmp_path / "other").iterdir()
    original = path.read_bytes()
    modified = original.replace(np.float64(10).tobytes(), np.float64(11).tobytes())
    for content in b"", original[:-30], modified, other_path.read_bytes():
        path.write_bytes(content)
        assert run_tasks(data, tasks.sum_prefix, [4], checkpoint=tmp_path / "run")[0]["sum"] == 10
    assert data.read_log("ran") == [4, 5, 4, 4, 4, 4]


def test_resumed_run_reissues_its_warnings(tmp_path, monkeypatch):
    for _ in range(2):
        with pytest.warns(UserWarning, match="same every time|distance|replay") as caught:
            run_tasks(None, tasks.issue_warnings, range(5), checkpoint=tmp_path)
        assert [record.category for record in caught] == [ConvergenceWarning, *[InputWarning] * 4]
        assert caught[2].message.template == tasks.WARNING_TEMPLATE
        monkeypatch.setattr("omicsint._parallel.task.Task.run", None)


def test_unusable_checkpoint_is_refused(tmp_path):
    (tmp_path / "file").touch()
    with raises_input_error("checkpoint", match="cannot be used"):
        run_tasks(None, tasks.sum_prefix, [0], checkpoint=tmp_path / "file")
    with raises_input_error("checkpoint") as caught:
        run_tasks(None, tasks.sum_prefix, [0], checkpoint=True)
    assert isinstance(caught.value, TypeError)
    assert caught.value.value is True
    with raises_input_error("checkpoint", match="cannot be hashed"):
        run_tasks(None, tasks.sum_prefix, [threading.Lock()], checkpoint=tmp_path)


def make_distinct_values():
    def make_multiplier(factor):
        return lambda x: factor * x

    square = np.arange(4.0).reshape(2, 2)
    arrays = [square, square.T, square.ravel(), square.view(int), sparse.csr_array(square), square.astype(object)]
    tables = [pd.DataFrame(square), pd.DataFrame(square, columns=["a", "b"]), pd.Index(["a"]), pd.Index(["b"])]
    functions = [make_multiplier(1), make_multiplier(2), lambda x: x + 1, lambda x: x + 2, np.random.default_rng(0)]
    settings = [{}, {"C": 2}, {"kernels": oi.kernels.RBF(width=2)}, {"kernels": oi.kernels.RBF(width=3)}]
    models = [oi.models.MKLClassifier(**parameters) for parameters in settings]
    return [*arrays, *tables, *functions, *models, 1, 1.0, "1", {"a": 1, "b": 2}, {"b": 2, "a": 1}, {"a", "b"}]


def test_fingerprint_depends_on_content():
    fingerprints = [compute_fingerprint(value) for value in make_distinct_values()]
    assert len(set(fingerprints)) == len(fingerprints)
    assert fingerprints == [compute_fingerprint(value) for value in make_distinct_values()]


def test_fingerprint_ignores_identity_and_cached_attributes():
    shared_list = [1]
    matrix = sparse.csr_array(np.eye(2))
    expected = compute_fingerprint([shared_list, shared_list, matrix])
    matrix.sum_duplicates()
    assert compute_fingerprint([[1], [1], matrix]) == expected
