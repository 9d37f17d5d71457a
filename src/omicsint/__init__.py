"""Supervised multi-omics integration on MuData."""

from importlib import import_module
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from omicsint import datasets, get, kernels, models, pl, pp, preprocessing, ranking, tl
    from omicsint._errors import InputError
    from omicsint._io.h5mu import read_h5mu
    from omicsint._io.model_file import load_model, save_model
    from omicsint._io.tables.cohort import read_tables
    from omicsint._report import report

__version__ = version("omicsint")
__all__ = [
    "InputError",
    "datasets",
    "get",
    "kernels",
    "load_model",
    "models",
    "pl",
    "pp",
    "preprocessing",
    "ranking",
    "read_h5mu",
    "read_tables",
    "report",
    "save_model",
    "tl",
]
_DEFINING_MODULES = {
    "InputError": "_errors",
    "load_model": "_io.model_file",
    "save_model": "_io.model_file",
    "read_h5mu": "_io.h5mu",
    "read_tables": "_io.tables.cohort",
    "report": "_report",
}


def __getattr__(name: str) -> Any:
    """Import a name at its first use, so that `omicsint --help` and worker processes start quickly."""
    if name not in __all__:
        raise AttributeError(f"module 'omicsint' has no attribute {name!r}")
    module = import_module(f"omicsint.{_DEFINING_MODULES.get(name, name)}")
    return getattr(module, name) if name in _DEFINING_MODULES else module


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
