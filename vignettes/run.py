"""Execute the notebooks, and stop at the first error. With --refresh, also store their outputs."""

import argparse
import os
from base64 import b64decode
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from traitlets.config import Config

VIGNETTE_DIRECTORY = Path(__file__).resolve().parent
OVERVIEW_PATH = VIGNETTE_DIRECTORY.parent / "docs" / "overview.png"


def execute_notebook(path: Path) -> nbformat.NotebookNode:
    """Run a notebook in a new kernel, and return it with its outputs."""
    notebook = nbformat.read(path, as_version=4)
    config = Config({"KernelManager": {"transport_encryption": "auto"}})  # The kernel warns without it.
    client = NotebookClient(notebook, config=config, timeout=600, record_timing=False, coalesce_streams=True)
    # The matrices are small, so more threads only cost time.
    return client.execute(env=os.environ | {"OMP_NUM_THREADS": "1"})


def write_notebook(notebook: nbformat.NotebookNode, path: Path) -> None:
    """Write a notebook and the README's picture, unless it printed a warning or a progress bar, or skipped a cell."""
    for cell in notebook.cells:
        for output in cell.get("outputs", []):
            if output.get("name") == "stderr" or "Skipped:" in output.get("text", ""):
                raise SystemExit(f"{path.name} is left as it was, because a cell printed:\n{output.text}")
    nbformat.write(notebook, path)
    for cell in notebook.cells:
        if "overview" in cell.metadata.get("tags", []):
            OVERVIEW_PATH.write_bytes(b64decode(cell.outputs[-1].data["image/png"]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("notebooks", nargs="*", type=Path, help="by default, all")
    parser.add_argument("--refresh", action="store_true", help="rewrite the notebooks and docs/overview.png")
    arguments = parser.parse_args()
    for notebook_path in arguments.notebooks or sorted(VIGNETTE_DIRECTORY.glob("*.ipynb")):
        print(f"Executing {notebook_path.name}", flush=True)
        executed = execute_notebook(notebook_path)
        if arguments.refresh:
            write_notebook(executed, notebook_path)
