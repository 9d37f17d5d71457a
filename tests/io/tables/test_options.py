import pandas as pd
import pytest
from support.errors import raises_input_error

from omicsint import InputError, read_tables


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("sample,Łódź\na,1\n".encode("cp1250"), {"encoding": "cp1250"}),
        ("sample|Łódź\na|1\n", {"sep": "|"}),
        ('"Łódź"\n"a" 1\n', {}),
        ("x,y\nsample,Łódź\na,1\n", {"header_line": 2}),
        ("tube,who,Łódź\nt,a,1\n", {"name_column": "who", "skip_columns": "tube"}),
    ],
)
def test_options_override_inference(content, options, read_contents):
    mdata = read_contents(rna=content, options={"rna": {"samples_in": "rows", **options}})
    assert mdata["rna"].to_df().to_dict() == {"Łódź": {"a": 1}}


@pytest.mark.parametrize(
    ("modalities", "arguments", "error", "message"),
    [
        ({}, {}, ValueError, "empty"),
        (["rna.csv"], {}, TypeError, "mapping"),
        ({"a:b": "rna.csv"}, {}, ValueError, "'a:b'"),
        ({"a/b": "rna.csv"}, {}, ValueError, "'a/b'"),
        ({"rna": pd.DataFrame()}, {}, TypeError, "DataFrame"),
        ({"rna": "rna.csv"}, {"samples": pd.DataFrame()}, TypeError, "`samples` is a DataFrame"),
        ({"rna": "rna.csv"}, {"match_samples": True}, ValueError, "`match_samples` is True"),
        ({"rna": "rna.csv"}, {"options": {"sep": ";"}}, ValueError, "keys 'sep', but the files are 'rna'"),
        ({"rna": "rna.csv"}, {"options": {"rna": ";"}}, TypeError, "mapping"),
        ({"rna": "rna.csv"}, {"options": {"rna": {"dec": ","}}}, ValueError, "'dec'.*'decimal'"),
        ({"rna": "rna.csv"}, {"options": {"rna": {"header_line": 0}}}, ValueError, "from 1"),
        ({"rna": "rna.csv"}, {"options": {"rna": {"encoding": "ansi?"}}}, ValueError, "encoding"),
        ({"rna": "rna.csv"}, {"options": {"rna": {"samples_in": "cols"}}}, ValueError, "'rows', 'columns'"),
        ({"rna": "rna.csv"}, {"label": "y"}, ValueError, "label='y'.*samples"),
    ],
)
def test_invalid_argument_is_named(modalities, arguments, error, message):
    with raises_input_error(next(iter(arguments), "modalities"), match=message) as caught:
        read_tables(modalities, **arguments)
    assert isinstance(caught.value, error)


def test_hints_refer_to_options_through_placeholders(read_contents):
    def format_ref(name, *value):
        return f"<{name} {value[0]}>"

    with pytest.raises(InputError) as caught:
        read_contents(rna="sample|g\na|1\n")
    assert "<options {'rna': {'sep': '|'}}>" in caught.value.format_message(format_ref)
    with pytest.raises(InputError, match=r"^options\['rna'\]\['sep'\] is ';;'") as caught:
        read_contents(rna="sample,g\na,1\n", options={"rna": {"sep": ";;"}})
    assert caught.value.format_message(format_ref).startswith("<options.item ['rna', 'sep']> is")
