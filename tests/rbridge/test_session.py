"""Calls into R, without RMKL or mixKernel: conversions, errors, warnings and threads."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.r_reference.processes import run_python

from omicsint import _rbridge
from omicsint._errors import DependencyError, ExecutionError
from omicsint._rbridge.session import call_r

pytestmark = pytest.mark.usefixtures("r_session")


def evaluate_in_r(code, **arguments):
    return call_r(f"function({', '.join(arguments)}) {{ {code} }}", arguments).value


@pytest.mark.parametrize(
    "array",
    [
        np.arange(24.0).reshape(2, 3, 4),
        np.asfortranarray(np.arange(6.0).reshape(2, 3)),
        np.arange(12, dtype=np.float32).reshape(3, 4)[::-1, ::2],
        np.array([2**40, -1], dtype=">i8"),
        np.array([True, False]),
        np.array([np.nan, np.inf, -np.inf, 5e-324, np.pi]),
        np.broadcast_to(1.5, 3),
        np.empty(0),
    ],
)
def test_arrays_round_trip(array):
    assert_array_equal(evaluate_in_r("x", x=array), array.astype(float), strict=True)


def test_array_indices_are_preserved():
    array = np.arange(24.0).reshape(2, 3, 4)
    assert evaluate_in_r("c(x[2, 1, 3], dim(x))", x=array).tolist() == [array[1, 0, 2], 2, 3, 4]
    assert evaluate_in_r("matrix(1:6, 2)").tolist() == [[1, 3, 5], [2, 4, 6]]


@pytest.mark.parametrize("vector", ["c(TRUE, NA, FALSE)", "c(1L, NA, 0L)", "c(1, NA, 0)"])
def test_na_stays_missing(vector):
    assert_array_equal(evaluate_in_r(vector) + 1, [2, np.nan, 1])


def test_strings_factors_and_lists_convert_to_builtin_types():
    text = 'a\'); stop("β") #'
    value = evaluate_in_r("list(x = x, f = factor(c('b', NA, 'NA')), none = NULL)", x={"scale": [text, "NA"]})
    assert value == {"x": {"scale": [[text], ["NA"]]}, "f": ["b", None, "NA"], "none": None}
    with pytest.raises(TypeError, match="function, which cannot be converted"):
        evaluate_in_r("sum")


def test_results_survive_garbage_collection_in_r():
    value = evaluate_in_r("as.double(1:1000)")
    evaluate_in_r("gc(); sum(replicate(200, rep(0, 1000)))")
    assert_array_equal(value, np.arange(1, 1001))


def test_error_names_the_routine_the_cause_and_the_hint(capfd):
    with pytest.raises(ExecutionError, match=r"^Solver failed in R: singular\. It warned: odd\. Try less\.$"):
        call_r("function() { warning('odd'); stop('singular') }", {}, name="Solver", hint="Try less.")
    assert evaluate_in_r("1 + 1") == 2
    assert capfd.readouterr() == ("", "")


def test_each_warning_is_reissued_once_and_points_at_the_caller():
    with pytest.warns(UserWarning, match="warned in R") as record:
        assert evaluate_in_r("for (i in 1:100) warning('slow'); warning('odd'); 3") == 3
    assert [str(warning.message).rpartition(": ")[2] for warning in record] == ["slow", "odd"]
    assert record[0].filename == __file__


def test_console_output_is_captured(capfd):
    response = call_r("function() { for (i in 1:500) cat('a\\n'); message('b'); cat('c\\n', file = stderr()) }", {})
    assert response.console_output == "a\nb\nc"
    assert set(response.versions) == {"R", "rpy2"}
    assert capfd.readouterr() == ("", "")


def test_missing_package_is_named_with_the_install_command():
    with pytest.raises(DependencyError, match=r'R package noSuchPackage.*install.packages\("noSuchPackage"\)'):
        _rbridge.require_package("noSuchPackage")


def test_concurrent_calls_are_serialized():
    def invert_matrix(seed):
        matrix = np.random.default_rng(seed).normal(size=(30, 30))
        response = call_r("function(x, n) { cat(n, '\\n'); solve(x) }", {"x": matrix, "n": seed})
        assert_allclose(response.value @ matrix, np.eye(30), atol=1e-8)
        return int(response.console_output)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(invert_matrix, range(100))) == list(range(100))


def test_users_session_is_neither_read_nor_changed():
    output = run_python("""
        import warnings
        with warnings.catch_warnings(action="ignore"):
            from rpy2.robjects import conversion, default_converter, numpy2ri, r
        from omicsint._rbridge.session import call_r

        state = '''paste(deparse(list(as.list(globalenv(), all.names = TRUE), options(), search(), sink.number(),
                   sink.number("message"), getAllConnections())), collapse = "")'''
        r("sum <- do.call <- function(...) stop('masked'); options(warn = 2)")
        for seeding in "NULL", "set.seed(1)":
            r(seeding)
            with (default_converter + numpy2ri.converter).context():
                before = r(state)[0], conversion.get_conversion()
                source = "function(x) { suppressWarnings(warning(stats::runif(1))); sum(x) }"
                print(call_r(source, {"x": 2}, packages=["splines"]).value)
                try:
                    call_r("function() stop(stats::runif(1))", {})
                except RuntimeError:
                    print(before == (r(state)[0], conversion.get_conversion()))
    """)
    assert output.split() == ["[2.]", "True"] * 2
