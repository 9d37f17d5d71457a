"""Memory limits and allocation errors."""

from pathlib import Path

import numpy as np
import pytest

from omicsint._errors import Ref
from omicsint._runtime import memory


def test_check_memory_refuses_only_what_exceeds_the_free_memory(monkeypatch):
    monkeypatch.setattr(memory, "get_free_memory", lambda: (4 * 10**8, "on this machine"))
    hint = f"Use fewer {Ref('mods')}."
    memory.check_memory(4e8, "Fitting", hint)
    with pytest.raises(MemoryError) as caught, memory.translate_memory_errors("Outer", "Outer hint."):
        memory.check_memory(2e9, "Fitting", hint)
    expected = "Fitting needs at least 2.0 GB more memory, and 400 MB is free on this machine. Use fewer `mods`."
    assert str(caught.value) == expected
    assert caught.value.hint_template == hint


def test_only_a_failed_allocation_is_translated():
    import torch

    for allocate in np.empty, torch.empty:
        with (
            pytest.raises(memory.InsufficientMemoryError, match=r"Work ran out of memory\. Do less"),
            memory.translate_memory_errors("Work", "Do less"),
        ):
            allocate(2**58)
    with pytest.raises(RuntimeError, match="negative"), memory.translate_memory_errors("Work", "Do less"):
        torch.empty(-1)


@pytest.mark.parametrize(
    ("line", "controller", "limit", "usage", "prefix"),
    [
        ("0::/job/step", "", "memory.max", "memory.current", ""),
        ("4:memory:/job/step", "memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
    ],
)
def test_parent_cgroup_limit_applies_and_its_page_cache_is_free(tmp_path, line, controller, limit, usage, prefix):
    cgroup = Path("sys/fs/cgroup", controller, "job")
    files = {"proc/self/cgroup": f"5:cpu:/other\n{line}\n", cgroup / "step" / limit: "max\n", cgroup / limit: "1000\n"}
    files |= {cgroup / usage: "900\n", cgroup / "memory.stat": f"{prefix}active_file 20\n{prefix}inactive_file 300\n"}
    assert not list(memory._iter_cgroup_free_bytes(tmp_path))
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert list(memory._iter_cgroup_free_bytes(tmp_path)) == [420]
