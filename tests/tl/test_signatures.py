"""The tools' shared arguments have uniform names, order, defaults and descriptions."""

import re
from inspect import Parameter, signature

import pytest

import omicsint as oi

SHARED_DEFAULTS = {
    "mdata": Parameter.empty,
    "label": None,
    "mods": None,
    "layer": None,
    "mask_obs": None,
    "groups": None,
    "covariates": None,
    "key_added": None,
    "random_state": 0,
    "copy": False,
    "positive": None,
    "n_jobs": None,
    "checkpoint": None,
    "progress": True,
    "verbose": True,
}
LEADING_PARAMETERS = list(SHARED_DEFAULTS)[:11]
ESTIMATORS = {
    "auto": oi.models.AutoClassifier,
    "deep_ida": oi.models.DeepIDA,
    "deep_mkl": oi.models.DeepMKL,
    "ida": oi.models.IDA,
    "mkl": oi.models.MKLClassifier,
    "sida": oi.models.SIDA,
}


def get_defaults(name):
    return {parameter.name: parameter.default for parameter in signature(getattr(oi.tl, name)).parameters.values()}


@pytest.mark.parametrize("name", oi.tl.__all__)
def test_shared_arguments_have_uniform_order_and_defaults(name):
    defaults = get_defaults(name)
    expected = SHARED_DEFAULTS | ({"key_added": "predict"} if name == "predict" else {})
    assert [item for item in defaults.items() if item[0] in expected] == [
        item for item in expected.items() if item[0] in defaults
    ]
    assert {"mdata", "key_added", "copy"} <= defaults.keys()
    parameters = list(signature(getattr(oi.tl, name)).parameters.values())
    assert all(parameter.kind == Parameter.KEYWORD_ONLY for parameter in parameters[2:])


@pytest.mark.parametrize("name", [*ESTIMATORS, "evaluate", "fit", "panel", "rank_features"])
def test_supervised_tools_start_with_the_same_arguments(name):
    assert list(get_defaults(name))[: len(LEADING_PARAMETERS)] == LEADING_PARAMETERS


@pytest.mark.parametrize("name", ESTIMATORS)
def test_method_arguments_are_those_of_the_estimator(name):
    defaults = get_defaults(name)
    method_parameters = [*list(defaults)[len(LEADING_PARAMETERS) :], "random_state"]
    assert {parameter: defaults[parameter] for parameter in method_parameters} == ESTIMATORS[name]().get_params()


@pytest.mark.parametrize("name", oi.tl.__all__)
def test_every_argument_is_documented(name):
    headings = re.findall(r"^ *(\w+(?:, \w+)*)$", getattr(oi.tl, name).__doc__, re.MULTILINE)
    assert get_defaults(name).keys() <= set(", ".join(headings).split(", "))
