"""`omicsint predict`."""

import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from support.cohorts import make_mudata, make_tables

import omicsint as oi
from omicsint._frontends.cli.errors import ExitCode
from omicsint._io.tables import layout


def test_predict_one_sample_with_covariates_and_one_modality(run_cli):
    command = "predict --model first/model.omicsint --modality rna=rna.csv --samples samples.csv --out"
    exit_code, _, stderr = run_cli(f"{command} all.csv")
    assert (exit_code, "trained on 30 of these 30" in stderr) == (0, True)
    # Alone, this patient's grade is read as a number. The model knows it as a category.
    for name in "rna.csv", "samples.csv":
        single = pd.read_csv(name, index_col=0, dtype=str).loc[["s3"]].rename({"s3": "new"})
        single.drop(columns=["label", "patient"], errors="ignore").to_csv(name)
    assert run_cli(f"{command} new/one.csv")[0] == 0
    single, full = (pd.read_csv(name, index_col=0) for name in ("new/one.csv", "all.csv"))
    assert list(single) == ["pred", "train", "held_out", "p(A)", "p(B)", "set", "set_size", "outlier"]
    assert single.loc["new", "p(A)"] == pytest.approx(full.loc["s3", "p(A)"], abs=1e-9)
    assert (single.loc["new", "train"], full.loc["s3", "train"]) == (True, True)


def test_predict_reproduces_the_predictions_of_the_run(run_cli):
    expected = pd.read_csv("first/predictions.csv")
    tables = "--modality rna=rna.csv --modality protein=protein.xlsx --samples samples.csv"
    for data in "first/results.h5mu", tables:
        assert run_cli(f"predict --model first/model.omicsint {data} --out new.csv --overwrite")[0] == 0
        pd.testing.assert_frame_equal(pd.read_csv("new.csv"), expected)


def test_predict_reads_each_table_once(run_cli, monkeypatch):
    opened = []
    open_text_rows = layout.open_text_rows
    monkeypatch.setattr(layout, "open_text_rows", lambda file: opened.append(file.key) or open_text_rows(file))
    assert (
        run_cli("predict --model first/model.omicsint --modality rna=rna.csv --samples samples.csv --out a.csv")[0] == 0
    )
    assert sorted(opened) == ["rna", "samples"]


def test_predict_does_not_import_torch(read_rows, run_cli):
    script = "import sys; from omicsint._frontends.cli import main; main(); print(*sys.modules)"
    command = "predict --model first/model.omicsint first/results.h5mu --out new.csv"
    process = subprocess.run(
        [sys.executable, "-c", script, *command.split()], capture_output=True, text=True, check=True
    )
    assert "numpy" in process.stdout.split()
    assert not {"torch", "matplotlib", "rpy2"} & set(process.stdout.split())
    assert len(read_rows("new.csv")) == 31


@pytest.mark.parametrize("names", [("FALSE", "TRUE"), ("0", "1")])
def test_predict_formats_labels_as_the_model_classes(run_cli, read_rows, names):
    X, y = make_tables(sizes=(10, 10, 2), widths=(("rna", 8),))
    y = y.replace(dict(zip("AB", names, strict=True)))
    mdata = make_mudata(X, y, kept=y != "C")
    oi.tl.fit(mdata, model="ridge", mask_obs="kept", progress=False)
    oi.save_model(oi.get.model(mdata), "own.omicsint")
    X["rna"].to_csv("new.csv", index_label="sample")
    y.replace({"C": ""}).to_csv("known.csv", index_label="sample")
    exit_code, stdout, _ = run_cli(
        "predict --model own.omicsint --modality rna=new.csv --samples known.csv --out p.csv"
    )
    assert exit_code == 0
    assert re.search(rf"classes: {names[0]} \d+, {names[1]} \d+\.", stdout)
    assert [row[1] for row in read_rows("p.csv")[1:]] == y.replace({"C": ""}).tolist()


@pytest.mark.parametrize("n_samples", [1, 3])
def test_predict_orients_a_table_by_the_model_features(run_cli, read_rows, n_samples):
    X, y = make_tables(widths=(("rna", 8),))
    oi.save_model(oi.models.ElasticNet(penalty=1, cv=2).fit(X, y), "own.omicsint")
    new_samples = X["rna"].iloc[:n_samples].set_axis(["Ann", "Bo", "Cy"][:n_samples])
    command = "predict --model own.omicsint --modality rna=new.csv --out p.csv --overwrite"
    for table in new_samples, new_samples.T:
        table.to_csv("new.csv")
        exit_code, _, stderr = run_cli(command)
        assert (exit_code, "transposed" in stderr) == (0, False)
        assert [row[0] for row in read_rows("p.csv")[1:]] == list(new_samples.index)
    assert run_cli(f"{command} --read rna:samples_in=rows")[0] == ExitCode.INPUT_ERROR


@pytest.mark.parametrize(
    ("heading", "subject", "has_note"), [("ward", "3", True), ("patient", "", True), ("patient", "x", False)]
)
def test_predict_notes_samples_without_a_subject(run_cli, heading, subject, has_note):
    pd.read_csv("rna.csv", index_col=0).iloc[[5]].set_axis(["visit"]).mul(1.1).to_csv("new.csv", index_label="sample")
    Path("about.csv").write_text(f"sample,age,grade,{heading}\nvisit,50,W,{subject}\n")
    exit_code, _, stderr = run_cli(
        "predict --model first/model.omicsint --modality rna=new.csv --samples about.csv --out p.csv"
    )
    assert (exit_code, "subjects in 'patient', which is not given for 1" in stderr) == (0, has_note)
