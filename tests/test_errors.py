"""Typed errors, and their formatting for each front end."""

import ast
import pickle
from pathlib import Path

import pytest

import omicsint as oi
from omicsint import _errors
from omicsint._errors import InputError, InputWarning, Ref, UserMessage, format_names, get_template, warn

MESSAGE_CLASSES = [cls for cls in vars(_errors).values() if isinstance(cls, type) and issubclass(cls, UserMessage)]


def format_flag(name, *value):
    return " ".join([f"--{name}", *map(str, value)])


def test_error_has_parameter_value_and_hint():
    with pytest.raises(ValueError, match=r"^`cv` is 1\. Give an integer of at least 2\.$") as caught:
        oi.tl.ida(oi.datasets.acc(), cv=1)
    assert isinstance(caught.value, oi.InputError)
    assert (caught.value.parameter, caught.value.value) == ("cv", 1)
    assert caught.value.hint == "Give an integer of at least 2."


def test_front_end_formats_refs_and_leaves_user_text_unchanged():
    name = "`groups` {groups} None \ufdd0"
    error = InputError(f"{format_names([name])} repeats.", f"Set {Ref('groups')} or {Ref('replay', False)}.")
    assert str(error) == f"{name!r} repeats. Set `groups` or `replay=False`."
    assert error.format_message(format_flag) == f"{name!r} repeats. Set --groups or --replay False."


def test_wrapped_error_keeps_its_refs_and_fields():
    error = InputError.from_value("cv", None, f"Use {Ref('groups')}.", detail="which is invalid")
    wrapped = error.with_prefix("In fold 1: ")
    assert str(wrapped) == "In fold 1: `cv` is None, which is invalid. Use `groups`."
    assert wrapped.parameter == "cv"
    assert InputError(get_template(error)).format_message(format_flag) == error.format_message(format_flag)


@pytest.mark.parametrize("cls", MESSAGE_CLASSES)
def test_error_survives_pickling(cls):
    error = cls.from_value("n_jobs", 0, f"Set {Ref('checkpoint')}.")
    restored = pickle.loads(pickle.dumps(error))
    assert (type(restored), restored.parameter, restored.value) == (cls, "n_jobs", 0)
    assert str(restored) == str(error) == "`n_jobs` is 0. Set `checkpoint`."
    assert restored.format_message(format_flag) == "--n_jobs is 0. Set --checkpoint."


def test_warning_is_typed_and_points_at_the_caller():
    with pytest.warns(UserWarning, match=r"^Set `groups`\.$") as caught:
        warn(f"Set {Ref('groups')}.")
    assert (caught[0].category, caught[0].filename) == (InputWarning, __file__)


def test_source_has_no_ref_outside_an_f_string():
    """`"{Ref('x')}"` without the prefix would reach the user as code."""
    trees = (ast.parse(path.read_bytes()) for path in Path(oi.__file__).parent.rglob("*.py"))
    texts = [str(node.value) for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Constant)]
    assert len(texts) > 1000
    assert [text for text in texts if "{Ref(" in text] == []


@pytest.mark.parametrize("name", ["a\ufdd0", "\ufdd0a\ufdd0", "\ufdd0[a]\ufdd0"])
def test_delimiter_in_user_text_is_left_unchanged(name):
    assert (
        str(InputError(f"{name} needs {Ref('groups')}, as does {name}.")) == f"{name} needs `groups`, as does {name}."
    )
