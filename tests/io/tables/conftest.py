import ast
import re

import pytest

from omicsint import InputError, read_tables


@pytest.fixture
def write_file(tmp_path):
    def write_file(name, content):
        content = content.encode() if isinstance(content, str) else content
        (tmp_path / name).write_bytes(content)
        return tmp_path / name

    return write_file


@pytest.fixture
def read_contents(tmp_path):
    def read_contents(suffix=".csv", label=None, groups=None, match_samples=None, options=None, **contents):
        paths = {name: tmp_path / (name + suffix) for name in contents}
        for name, content in contents.items():
            paths[name].write_bytes(content.encode() if isinstance(content, str) else content)
        samples = paths.pop("samples", None)
        return read_tables(
            paths, samples=samples, label=label, groups=groups, match_samples=match_samples, options=options
        )

    return read_contents


@pytest.fixture
def apply_hints(read_contents):
    def apply_hints(message, **arguments):
        """Check the error, and return the result under each `options` that its hint suggests."""
        with pytest.raises(InputError, match=message) as caught:
            read_contents(**arguments)
        suggested = re.findall(r"`options=(\{.*?\}\})`", caught.value.hint)
        return [read_contents(**arguments, options=ast.literal_eval(options)) for options in suggested]

    return apply_hints
