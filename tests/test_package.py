"""The package as a whole."""

import ast
import inspect
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.cohorts import PAPER, make_mudata
from support.paths import ROOT_DIRECTORY

import omicsint as oi
from omicsint.models._registry import MODEL_FACTORIES

DOCS_DIRECTORY = ROOT_DIRECTORY / "docs"
MODULES = [oi, *(getattr(oi, name) for name in oi.__all__ if inspect.ismodule(getattr(oi, name)))]


def list_heavy_imports(code):
    report = "import sys; print(*sorted({'torch', 'matplotlib', 'rpy2'} & set(sys.modules)))"
    return subprocess.run(
        [sys.executable, "-c", f"{code}; {report}"], capture_output=True, text=True, check=True
    ).stdout


def test_importing_and_predicting_load_no_torch_matplotlib_or_r(tmp_path):
    mdata = make_mudata()
    oi.tl.deep_ida(mdata, **PAPER)
    mdata.write_h5mu(tmp_path / "fit.h5mu")
    code = f"import mudata, omicsint as oi; m = mudata.read_h5mu({str(tmp_path / 'fit.h5mu')!r})"
    assert list_heavy_imports(f"{code}; oi.tl.predict(m, oi.get.model(m))").split() == []
    assert list_heavy_imports(f"{code}; oi.tl.deep_ida(m, epochs=1, cv=2)").split() == ["torch"]


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("cc"), reason="needs Linux and a C compiler")
def test_torch_keeps_its_own_blas_in_a_host_that_has_another(tmp_path):
    source = tmp_path / "blas.c"
    library = tmp_path / "blas.so"
    source.write_text("#include <stdlib.h>\nvoid cblas_dgemm_batch(void) { abort(); }\n")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source], check=True)
    code = f"import ctypes; ctypes.CDLL({str(library)!r}, ctypes.RTLD_GLOBAL); import omicsint as oi"
    assert list_heavy_imports(f"{code}; oi.tl.deep_ida(oi.datasets.acc(), epochs=1, cv=2)").split() == ["torch"]


@pytest.mark.parametrize("module", MODULES, ids=lambda module: module.__name__)
def test_every_public_name_is_documented(module):
    manual = "".join(path.read_text(encoding="utf-8") for path in DOCS_DIRECTORY.glob("*.md"))
    assert f"| `{module.__name__}` |" in (DOCS_DIRECTORY / "api.md").read_text(encoding="utf-8")
    for name in module.__all__:
        assert inspect.getdoc(getattr(module, name)), name
        assert re.search(rf"\b{name}\b", manual), name


def test_the_manual_lists_the_methods_that_exist():
    first_column = re.findall(
        r"^\| ([^|]+)", (DOCS_DIRECTORY / "methods.md").read_text(encoding="utf-8").split("\n## ")[1], re.M
    )
    assert set(re.findall(r"`(\w+)`", "".join(first_column))) == set(MODEL_FACTORIES)


def test_troubleshooting_quotes_messages_that_exist():
    symptoms = re.findall(r"^\| ([^|]+)", (DOCS_DIRECTORY / "troubleshooting.md").read_text(encoding="utf-8"), re.M)
    quotes = re.findall(r'"([^"]+)"', re.sub(r"`[^`]*`", "", "".join(symptoms)))
    trees = (ast.parse(path.read_bytes()) for path in Path(oi.__file__).parent.rglob("*.py"))
    texts = "\n".join(str(node.value) for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Constant))
    assert len(quotes) > 10
    assert [quote for quote in quotes if quote not in texts] == []
