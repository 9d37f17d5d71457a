"""Sphinx's settings. The pages stay plain Markdown: the sidebar and the API reference are derived here."""

import inspect
import re
from pathlib import Path
from typing import Any

from docutils import nodes
from numpy.typing import ArrayLike
from sphinx.addnodes import pending_xref
from sphinx.application import Sphinx
from sphinx.util.typing import stringify_annotation

import omicsint

project = "omicsint"
release = omicsint.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]
html_theme = "furo"
html_title = f"omicsint {release}"
html_copy_source = html_show_copyright = html_domain_indices = False

# Docstrings mark code with single backticks, and quotes in any text may be copied into code.
default_role = "code"
smartquotes = False
highlight_language = "none"
myst_heading_anchors = 4

autosummary_generate = False
autodoc_member_order = "bysource"
autodoc_preserve_defaults = True
python_use_unqualified_type_names = True
maximum_signature_line_length = 100
toc_object_entries_show_parents = "hide"
napoleon_google_docstring = False
napoleon_use_param = False  # Keeps parameters together that share a description.
napoleon_custom_sections = [
    "Returns",  # Free text and lists of slots, where numpydoc would expect a type on each line.
    ("Attributes", "params_style"),  # Keeps their trailing underscores.
]

GENERATED_DIRECTORY = Path(__file__).parent / "generated"
MODULES = [omicsint, *filter(inspect.ismodule, (getattr(omicsint, name) for name in omicsint.__all__))]
PUBLIC_MEMBERS = {
    module.__name__: {name: value for name in module.__all__ if not inspect.ismodule(value := getattr(module, name))}
    for module in MODULES
}
"""The functions and classes of each public module."""
LINK_TARGETS = {
    spelling: f"{module}.{name}"
    for module, members in PUBLIC_MEMBERS.items()
    for name, member in members.items()
    for spelling in (
        f"{module}.{name}",
        f"{module}.{name}".removeprefix("omicsint."),
        *[name] * inspect.isclass(member),
    )
}
"""The full name for each way in which a text may spell it."""


def write_reference(app: Sphinx) -> None:
    """Write one page for each public module, with all that it exports."""
    GENERATED_DIRECTORY.mkdir(exist_ok=True)
    for module, members in PUBLIC_MEMBERS.items():
        lines = [module, "=" * len(module), "", f".. automodule:: {module}", "", ".. autosummary::"]
        lines += ["   :signatures: none", "", *(f"   {name}" for name in members)]
        for name, member in members.items():
            if inspect.isclass(member):
                routing = ", ".join(method for method in dir(member) if re.fullmatch(r"set_\w+_request", method))
                lines += ["", f".. autoclass:: {name}", "   :members:", f"   :exclude-members: {routing}"]
            else:
                lines += ["", f".. autofunction:: {name}"]
        (GENERATED_DIRECTORY / f"{module}.rst").write_text("\n".join(lines) + "\n", encoding="utf-8")


def adapt_page(app: Sphinx, page: str, source: list[str]) -> None:
    """Take the sidebar from the first column of the contents, and offer Markdown from outside docs/ as downloads."""
    text = re.sub(r"\]\((\.\./[^)#]+\.md)(#[^)]*)?\)", r"](path:\1)", source[0])
    if page == "index":
        for section in text.split("\n## ")[1:]:
            pages = re.findall(r"^\| \[([^]]+)\]\(([\w-]+)\.md\)", section, re.MULTILINE)
            if pages:
                entries = "".join(f"{title} <{name}>\n" for title, name in pages)
                text += f"\n```{{toctree}}\n:hidden:\n:caption: {section.splitlines()[0]}\n\n{entries}```\n"
    if page == "api":
        text = re.sub(r"^\| `(omicsint[.\w]*)`", r"| [`\1`](generated/\1.rst)", text, flags=re.MULTILINE)
        text += "\n```{toctree}\n:hidden:\n\n" + "".join(f"generated/{module}\n" for module in PUBLIC_MEMBERS) + "```\n"
    source[0] = text


def link_pages(app: Sphinx, kind: str, name: str, member: object, options: object, lines: list[str]) -> None:
    """Turn docs/page.md in a docstring into a link, which fails the build if there is no such page."""
    lines[:] = [re.sub(r"\bdocs/([\w-]+)\.md", r":doc:`/\1`", line) for line in lines]


def shorten_types(app: Sphinx, *details: Any) -> tuple[str | None, str | None]:
    """Replace the expansion of NumPy's ArrayLike by its name, in a signature and its return type."""
    expanded_name = stringify_annotation(ArrayLike, "smart")
    signature, return_type = (text and text.replace(expanded_name, "ArrayLike") for text in details[-2:])
    return signature, return_type


def link_names(app: Sphinx, tree: nodes.document) -> None:
    """Link code that spells a public name to its reference."""
    for code in list(tree.findall(nodes.literal)):
        target = LINK_TARGETS.get(code.astext())
        if target and not isinstance(code.parent, pending_xref | nodes.reference | nodes.title):
            link = pending_xref("", code.deepcopy(), refdomain="py", reftype="obj", reftarget=target, refwarn=True)
            code.replace_self(link)


def setup(app: Sphinx) -> None:
    """Connect the functions above."""
    app.connect("builder-inited", write_reference)
    app.connect("source-read", adapt_page)
    app.connect("autodoc-process-docstring", link_pages)
    app.connect("autodoc-process-signature", shorten_types)
    app.connect("doctree-read", link_names)
