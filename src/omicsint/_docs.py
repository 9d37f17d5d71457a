"""Parameter descriptions that several docstrings share."""

import inspect
import re
from collections.abc import Callable, Mapping
from textwrap import indent
from typing import Any, TypeVar

_Documented = TypeVar("_Documented")
_HEADING = "Parameters\n----------\n"
ESTIMATOR_PARAMETERS = {
    "class_weight": """The cost of misclassifying each class. It changes the predicted classes, not the probabilities.
        `"balanced"` weights the classes equally, None predicts the most probable class, and a mapping gives costs.""",
    "cv": "The number of inner folds.",
    "preprocess": "Steps from `omicsint.preprocessing`, or a mapping of those by modality, fitted on training samples.",
    "device": '`"auto"` trains networks on a CUDA GPU if there is one. Otherwise `"cpu"`, `"cuda"` or `"cuda:N"`.',
    "progress": "Show a progress bar, on a terminal or in a notebook, once a stage has taken three seconds.",
    "random_state": "The seed. The same seed gives the same result on the same machine.",
}


def document_parameters(*sources: Any) -> Callable[[_Documented], _Documented]:
    """Complete a numpy-style docstring with the parameters that it omits, in the order of the signature.

    Each source is a mapping from names to descriptions, or a function or class that documents them. The first wins.
    """

    def complete_docstring(target: Any) -> Any:
        summary, descriptions, remainder = _split_docstring(target)
        for source in sources:
            shared = source if isinstance(source, Mapping) else _split_docstring(source)[1]
            descriptions = {**shared, **descriptions}
        names = [name for name in inspect.signature(target).parameters if name in descriptions]
        entries = "".join(f"{name}\n{indent(inspect.cleandoc(descriptions[name]), '    ')}\n" for name in names)
        target.__doc__ = f"{summary}\n\n{_HEADING}{entries}\n{remainder}".rstrip()
        return target

    return complete_docstring


def _split_docstring(target: Any) -> tuple[str, dict[str, str], str]:
    """Return the text before the first section, the description of each parameter, and the other sections."""
    summary, *sections = re.split(r"\n\n(?=[\w ]+\n-{3,}\n)", inspect.cleandoc(target.__doc__ or ""))
    parameters = "".join(section.removeprefix(_HEADING) for section in sections if section.startswith(_HEADING))
    entries = re.findall(r"^(\S.*)((?:\n(?: .*)?$)+)", parameters, re.MULTILINE)
    descriptions = {name.strip("*"): text for names, text in entries for name in names.split(", ")}
    return summary, descriptions, "\n\n".join(section for section in sections if not section.startswith(_HEADING))
