"""`omicsint run`: its results, its stages and its process count."""

import json
from argparse import Namespace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support.cohorts import make_mudata, make_tables

import omicsint as oi
from omicsint._errors import Ref
from omicsint._frontends.cli import analysis
from omicsint._frontends.cli.run import resolve_methods
from omicsint.models._registry import MODEL_FACTORIES, make_model


def test_run_equals_the_python_tools(read_files, read_rows, finished_run):
    mdata = oi.read_tables(
        {"rna": finished_run / "rna.csv", "protein": finished_run / "protein.xlsx"},
        samples=finished_run / "samples.csv",
        label="label",
        groups="patient",
    )
    oi.pp.log(mdata, mods="rna")
    arguments = {"covariates": ["age", "grade"], "positive": "A", "random_state": 3}
    oi.tl.evaluate(mdata, **arguments, methods=["mkl_average", "ridge"], cv=2, n_repeats=1, verbose=False)
    oi.tl.rank_features(mdata, **arguments, model="ridge", n_bootstraps=2)
    directory = finished_run / "out"
    pd.testing.assert_frame_equal(pd.read_csv(directory / "scores.csv", index_col=0), oi.get.scores(mdata))
    np.testing.assert_allclose(pd.read_csv(directory / "ranking.csv")["score"], oi.get.ranking(mdata)["score"])
    pd.testing.assert_frame_equal(oi.get.scores(oi.read_h5mu(directory / "results.h5mu")), oi.get.scores(mdata))
    assert {*json.loads((directory / "run.json").read_text())["files"], "run.json"} == set(read_files(directory))
    assert "mkl_average" in (directory / "report.html").read_text(encoding="utf-8")
    assert [row[0] for row in read_rows(directory / "predictions.csv")[:4]] == ["sample", "'=1+1", "Zoë", "'-x"]
    assert "'@SUM(A1)" in [row[1] for row in read_rows(directory / "ranking.csv")]


def test_summary_reports_the_score_of_the_saved_model(run_analysis, read_files, monkeypatch):
    monkeypatch.setattr(oi, "report", lambda mdata, path, title: path.write_text(title))
    get_scores = oi.get.scores
    monkeypatch.setattr(oi.get, "scores", lambda *args: get_scores(*args).assign(auc=[0.61, 0.99]))
    exit_code, stdout, stderr = run_analysis("--bootstraps 0 --metric auc --mods rna --title Mine --exclude grade=X")
    assert exit_code == 0
    assert "The saved model is mkl_average, fitted on 20 samples" in stdout
    assert "Its cross-validated AUC is 0.61" in stdout
    assert "Cross-validating mkl_average, ridge in 1 process\n" in stderr
    assert read_files("out")["report.html"] == b"Mine"
    assert not {"ranking.csv", "modality_gains.csv"} & set(read_files("out"))


@pytest.mark.parametrize("name", ["elastic_net", "mkl_semkl"])
def test_saved_model_equals_the_evaluated_method(name):
    X, y = make_tables(shift=0.8)
    mdata = make_mudata(X, y)
    oi.tl.fit(mdata, model=name, random_state=4, progress=False)
    np.testing.assert_allclose(mdata.obsm[f"{name}_proba"], make_model(name, 4).fit(X, y).predict_proba(X), atol=1e-9)


def test_audit_error_stops_the_run_unless_accepted(run_analysis, write_cohort, read_rows, stub_slow_stages):
    write_cohort(lambda samples: samples.assign(copy=samples["label"].str.lower()))
    exit_code, _, stderr = run_analysis("--covariates copy --quiet")
    assert (exit_code, stderr.count("\n"), Path("out").exists()) == (3, 1, False)
    assert stderr.startswith("omicsint: audit error [label_in_covariates]: ")
    exit_code, stdout, stderr = run_analysis("--covariates copy --accept label_in_covariates --bootstraps 0 --quiet")
    assert (exit_code, stdout) == (0, "")
    assert "accepted audit error [label_in_covariates]" in stderr
    assert read_rows("out/audit.csv")[1][:2] == ["error", "label_in_covariates"]


def test_failed_evaluation_saves_the_model_without_a_score(run_analysis, write_cohort, read_files):
    write_cohort(lambda samples: samples.assign(label=["C"] * 4 + [*samples["label"][4:]]))
    exit_code, stdout, stderr = run_analysis()
    assert exit_code == 4
    assert "The evaluation could not be made. Class 'C' has only 2 subjects" in stderr
    assert "leave it out with --exclude" in stderr
    assert "Its performance was not measured" in stdout
    assert set(read_files("out")) == {
        "audit.csv",
        "predictions.csv",
        "model.omicsint",
        "report.html",
        "results.h5mu",
        "run.json",
    }
    assert set(json.loads(Path("out/run.json").read_text())["incomplete"]) == {"evaluation", "ranking"}


def test_untyped_value_error_prints_a_traceback(run_analysis, read_files, stub_slow_stages, monkeypatch):
    monkeypatch.setattr(oi.tl, "rank_features", lambda *_, **__: np.ones(2) + np.ones(3))
    exit_code, _, stderr = run_analysis()
    assert (exit_code, "Traceback" in stderr, "This is a bug" in stderr) == (1, True, True)
    assert "scores.csv" in read_files("out")


def test_stored_results_are_removed_from_the_cohort(run_cli, stub_slow_stages):
    mdata = oi.read_h5mu("first/results.h5mu")
    mdata.obs["ill"] = (mdata.obs["label"] == "A").astype(int)
    mdata.obs["mkl_average_dose"] = 1.0
    mdata.write_h5mu("cohort.h5mu")
    exit_code, _, stderr = run_cli(
        "run cohort.h5mu --label ill --positive 0 --model mkl_concat --bootstraps 0 --out out --jobs 1 "
        "--batch mkl_average_dose"
    )
    assert exit_code == 0, stderr
    results = oi.read_h5mu("out/results.h5mu")
    assert results.uns["mkl_concat"]["positive"] == 0
    assert not {"mkl_average", "rank_features"} & set(results.uns)
    assert [name for name in [*results.obs, *results.obsm] if "average" in name] == ["mkl_average_dose"]
    assert not [name for name in [*results.var, *results["rna"].var] if "rank" in name]


def test_panel_and_gene_sets_add_their_files(run_analysis, read_files, read_rows, stub_slow_stages):
    Path("sets.gmt").write_text("first\tabout\t" + "\t".join(["@SUM(A1)", "g1", "g3", "g4", "g5"]) + "\n")
    exit_code, _, stderr = run_analysis("--mods rna --panel --gene-sets sets.gmt")
    assert exit_code == 0, stderr
    assert read_rows("out/enrichment.csv")[1][:3] == ["rna", "first", "5"]
    assert {"panel.csv", "panel_features.csv", "panel.omicsint"} <= set(read_files("out"))


def test_warning_about_excluded_copies_names_the_flag(run_cli, stub_slow_stages):
    X, y = make_tables(widths=(("rna", 60),))
    X["rna"].iloc[0] = X["rna"].iloc[1] + 0.01
    X["rna"].to_csv("wide.csv", index_label="sample")
    pd.DataFrame({"y": y, "split": ["test"] + ["train"] * 39}).to_csv("split.csv", index_label="sample")
    data = "--modality rna=wide.csv --samples split.csv --label y --exclude split=test"
    stderr = run_cli(f"run {data} --model ridge --bootstraps 0 --jobs 1 --out out")[2]
    assert "Near-copies lie both inside and outside --exclude; the samples 's0' are excluded" in stderr


def test_stored_messages_name_flags(run_analysis, write_cohort, monkeypatch):
    monkeypatch.setattr(oi, "report", lambda mdata, path, title: path.write_text("A new report"))
    audit = oi.tl.audit
    evaluate = oi.tl.evaluate

    def run_audit(mdata, **arguments):
        audit(mdata, **arguments)
        findings = mdata.uns["audit"]["findings"]
        findings["message_template"] = np.full(len(findings["message"]), f"Pass {Ref('groups', 'id')}.", dtype=object)

    def run_evaluation(mdata, **arguments):
        evaluate(mdata, **arguments)
        mdata.uns["evaluate"]["conclusion_template"] = f"Raise {Ref('n_repeats')}."

    monkeypatch.setattr(oi.tl, "audit", run_audit)
    monkeypatch.setattr(oi.tl, "evaluate", run_evaluation)
    write_cohort(lambda samples: samples.assign(copy=samples["label"].str.lower()))
    _, stdout, stderr = run_analysis("--covariates copy --accept label_in_covariates --bootstraps 0")
    assert "[label_in_covariates]: Pass --groups 'id'.\n" in stderr
    assert stdout.startswith("Raise --repeats.\n")


@pytest.mark.parametrize(
    ("cpu_seconds", "free_bytes", "extra_bytes", "expected"),
    [(5, 1e12, 0, 1), (25, 1e12, 0, 6), (1e4, 1e12, 0, 8), (1e4, 6e9, 1e9, 2)],
)
def test_job_count_is_limited_by_work_cores_and_memory(monkeypatch, cpu_seconds, free_bytes, extra_bytes, expected):
    monkeypatch.setattr(analysis, "cpu_count", lambda: 8)
    monkeypatch.setattr(analysis, "get_free_memory", lambda swap: (free_bytes, ""))
    monkeypatch.setattr(analysis, "_get_peak_memory", lambda: 1e9)
    monkeypatch.setattr(analysis, "sys", Namespace(modules={}))  # Without torch, a GPU sets no limit.
    assert analysis.limit_job_count(cpu_seconds, extra_bytes) == expected


def test_workers_that_import_torch_need_twice_the_work(monkeypatch):
    monkeypatch.setattr(analysis, "cpu_count", lambda: 8)
    monkeypatch.setattr(analysis, "get_free_memory", lambda swap: (1e12, ""))
    monkeypatch.setattr(analysis, "_get_peak_memory", lambda: 1e9)
    torch = Namespace(cuda=Namespace(is_initialized=lambda: False))
    monkeypatch.setattr(analysis, "sys", Namespace(modules={"torch": torch}))
    assert analysis.limit_job_count(25, 0) == 3


def test_kernel_memory_estimate_accounts_for_low_rank():
    assert analysis.estimate_kernel_bytes(["ridge", "deep_ida"], 200_000, 2) == 0
    assert (
        0 < analysis.estimate_kernel_bytes(["svm"], 100, 2) < analysis.estimate_kernel_bytes(["auto"], 200_000, 2) < 4e9
    )
    assert analysis.estimate_kernel_bytes(["mkl_semkl_r"], 6000, 2) > 1e10


def test_every_method_name_is_accepted():
    names = [name for name in MODEL_FACTORIES if not name.endswith("_r")]
    assert resolve_methods(Namespace(model="auto", methods=names, rank_model=None)) == names


@pytest.mark.parametrize("source", ["tables", "h5mu"])
def test_results_hold_only_the_sample_columns_that_were_used(source, run_cli, run_command, write_cohort, read_files):
    unused = {"record": [f"MRN-{index}" for index in range(30)], "hospital": lambda table: "Clinic-" + table["label"]}
    write_cohort(lambda samples: samples.assign(**unused, plate=["p1", "p2"] * 15))
    if source == "h5mu":
        mdata = oi.read_tables({"rna": "rna.csv"}, samples="samples.csv")
        mdata["rna"].obs["barcode"] = mdata.obs["record"]
        mdata.obsm["clinical"] = mdata.obs[["record"]]
        mdata.write_h5mu("cohort.h5mu")
        run_command = "run cohort.h5mu " + run_command[run_command.index("--label") :]
    exit_code, stdout, stderr = run_cli(f"{run_command} --model ridge --bootstraps 0 --covariates age --batch plate")
    assert exit_code == 0
    for content in (stdout + stderr).encode(), *read_files("out").values():
        assert b"MRN-" not in content
        assert b"Clinic-" not in content
    columns = [name for name in oi.read_h5mu("out/results.h5mu").obs if not name.startswith("ridge_")]
    assert columns == ["label", "age", "patient", "plate"]


def test_no_normalize_is_printed_and_saved(run_analysis, monkeypatch):
    monkeypatch.setattr(oi, "report", lambda mdata, path, title: path.write_text(""))
    exit_code, stdout, _ = run_analysis("--bootstraps 0 --no-normalize protein")
    assert exit_code == 0
    assert "per-sample normalisation was turned off in 'protein'" in stdout
    assert oi.load_model("out/model.omicsint").input_spec_.steps["protein"][0].step.scale is None


def test_subject_column_is_used_unless_declined(run_cli, monkeypatch):
    monkeypatch.setattr(oi, "report", lambda mdata, path, title: path.write_text("A new report"))
    command = "run --modality rna=rna.csv --samples samples.csv --label label --model ridge --methods ridge"
    command += " --folds 2 --repeats 1 --bootstraps 0 --jobs 1"
    stdout = run_cli(f"{command} --out inferred")[1]
    assert "'patient' evidently names subjects (30 samples of 15 subjects), so it is used as --groups" in stdout
    assert "With --no-groups, every sample counts as an independent" in run_cli(f"{command} --no-groups --out none")[1]
