"""Docstrings: shared parameters, runnable examples and references."""

import doctest
import inspect
import re

import pytest
from support.estimators import ESTIMATOR_CLASSES

import omicsint as oi
from omicsint._docs import document_parameters

PUBLIC_FUNCTIONS = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in (oi, oi.tl, oi.pp, oi.get, oi.pl, oi.datasets, oi.kernels)
    for name in module.__all__
    if inspect.isfunction(getattr(module, name))
}


def test_shared_parameters_are_inserted_in_signature_order():
    def set_bounds(low, high):
        """Summary.

        Parameters
        ----------
        low, high
            Two
            bounds.
        """

    @document_parameters({"seed": "The seed.", "size": "Overridden.", "unused": "Unused."}, set_bounds)
    def draw_numbers(high, size, seed):
        """Draw.

        Details.

        Parameters
        ----------
        size
            The count.

        Returns
        -------
        Numbers.
        """

    parameters = "high\n    Two\n    bounds.\nsize\n    The count.\nseed\n    The seed.\n"
    assert (
        draw_numbers.__doc__ == f"Draw.\n\nDetails.\n\nParameters\n----------\n{parameters}\nReturns\n-------\nNumbers."
    )


@pytest.mark.parametrize("name", PUBLIC_FUNCTIONS)
def test_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    test = doctest.DocTestParser().get_doctest(inspect.getdoc(PUBLIC_FUNCTIONS[name]), {}, name, None, None)
    assert any(name.replace("omicsint", "oi") + "(" in example.source for example in test.examples)
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    assert doctest.DocTestRunner(verbose=False, optionflags=flags).run(test).failed == 0


@pytest.mark.parametrize("estimator_class", sorted(ESTIMATOR_CLASSES, key=str))
def test_estimator_documents_every_parameter(estimator_class):
    entries = re.findall(r"^(\w[\w, ]*)\n    ", inspect.getdoc(estimator_class), re.MULTILINE)
    assert set(estimator_class().get_params(deep=False)) <= {name for entry in entries for name in entry.split(", ")}


@pytest.mark.parametrize(
    "estimator_class", sorted(ESTIMATOR_CLASSES - {oi.models.AutoClassifier, oi.ranking.TopFeatures}, key=str)
)
def test_published_method_has_a_reference(estimator_class):
    assert re.search(r"\nReferences\n-+\n[^(]*\(\d{4}\)", inspect.getdoc(estimator_class))
