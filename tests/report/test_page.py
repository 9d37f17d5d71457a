"""The assembly of the report: its sections, failure isolation, arguments, and display in a browser."""

import json
import os
import re
import shutil
import subprocess

import matplotlib
import matplotlib.pyplot as plt
import mudata
import numpy as np
import pytest
from report.helpers import ParsedPage, select_results
from support.cohorts import make_mudata, take_snapshot
from support.errors import raises_input_error

import omicsint as oi
from omicsint._io.mudata.results import make_result_header
from omicsint._io.serialization import FORMAT_VERSION


def test_full_report_has_all_sections_in_order_with_stored_values(analysed_mdata, full_page):
    assert list(full_page.sections)[1:] == [
        "Conclusion",
        "The cohort",
        "Held-out performance",
        "The gain from each modality",
        "Biomarkers",
        "Embeddings",
        "Kernel weights",
        "Methods",
        "Parameters and versions",
    ]
    conclusion = full_page.sections["Conclusion"]
    assert "predicted better than chance" in conclusion
    assert all(line in conclusion for line in oi.get.conclusion(analysed_mdata).split("\n"))
    assert f"{(oi.get.ranking(analysed_mdata)['q_value'] <= 0.1).sum()} of 18 features are linked" in conclusion
    row = oi.get.scores(analysed_mdata).loc["ida"]
    assert f"{row.auc:.2f}\n({row.auc_low:.2f} to {row.auc_high:.2f})" in full_page.sections["Held-out performance"]
    assert "better separated than new ones will" in full_page.sections["Embeddings"]
    assert "n_bootstraps = 4" in full_page.sections["Parameters and versions"]
    assert np.__version__ in full_page.sections["Parameters and versions"]
    assert len(full_page.images) == 14
    assert all(len(image["alt"]) > 20 for image in full_page.images)
    assert full_page.path.stat().st_size < 1e6


def test_report_without_results_states_their_absence(write_report):
    page = write_report(make_mudata())
    assert list(page.sections)[1:] == ["Conclusion", "The cohort", "Methods", "Parameters and versions"]
    for phrase in "performance is unknown", "Nothing has been computed", "Not audited":
        assert phrase in page.sections["Conclusion"]


def test_h5mu_round_trip_gives_identical_text(analysed_mdata, write_report, tmp_path):
    before = take_snapshot(analysed_mdata)
    text = write_report(analysed_mdata).text
    assert take_snapshot(analysed_mdata) == before
    analysed_mdata.copy().write_h5mu(tmp_path / "all.h5mu")
    assert write_report(mudata.read_h5mu(tmp_path / "all.h5mu")).text == text


def test_multiple_results_are_named_and_plots_are_limited(analysed_mdata, write_report):
    mdata = select_results(analysed_mdata)
    mdata.uns |= {f"run{index}": analysed_mdata.uns["evaluate"] for index in range(4)}
    mdata.uns |= {f"rank{index}": analysed_mdata.uns["rank_features"] for index in range(2)}
    page = write_report(mdata)
    for name in "Evaluation “run0”", "Evaluation “run3”", "Ranking “rank0”", "Ranking “rank1”":
        assert name in page.sections["Conclusion"]
    assert "“run3” has no figure here" in page.sections["Held-out performance"]
    assert len(page.images) == 3 * 4 + 2 * 2


def test_damaged_result_does_not_affect_others(analysed_mdata, write_report):
    mdata = select_results(analysed_mdata, "fit", "evaluate")
    del mdata.obsm["fit_proba"]
    with pytest.warns(UserWarning, match="Part of “fit” could not be read"):
        page = write_report(mdata)
    assert "could not be read" in page.sections["Conclusion"]
    assert "Methods compared" in page.sections["Held-out performance"]


@pytest.mark.parametrize("key", ["fit", "evaluate", "audit", "rank_features", "fuse_kernels"])
def test_result_in_newer_format_is_omitted_with_one_warning(analysed_mdata, write_report, key):
    mdata = analysed_mdata.copy()
    header = make_result_header(mdata.uns[key]["kind"], "classes")
    mdata.uns[key] = header | {"format": FORMAT_VERSION + 1}
    with pytest.warns(UserWarning, match=f"“{key}” is left out.*Upgrade omicsint") as caught:
        page = write_report(mdata)
    assert len(caught) == 1
    assert page.text.count("is left out") == page.sections["Conclusion"].count("is left out") == 1
    for phrase in "could not be read", "No evaluation was run", "Not audited":
        assert phrase not in page.text
    assert key != "audit" or "Audited." not in page.text
    assert "The smallest panel" in page.sections["Biomarkers"]


def test_unknown_kind_in_newer_format_is_reported(write_report):
    mdata = make_mudata()
    mdata.uns["future"] = make_result_header("unknown", None) | {"format": FORMAT_VERSION + 1}
    with pytest.warns(UserWarning, match="“future” is left out"):
        assert "Nothing has been computed" not in write_report(mdata).text


def test_results_are_listed_in_report_order(full_page):
    keys = re.findall(
        r"<dt>(\w+)</dt>", full_page.path.read_text(encoding="utf-8").partition("Parameters and versions</h2>")[2]
    )
    assert keys == ["audit", "evaluate", "fit", "panel", "rank_features", "enrich", "fuse_kernels", "kernel_pca"]


def test_figure_exception_is_reported_and_matplotlib_state_is_preserved(analysed_mdata, tmp_path, monkeypatch):
    def raise_error(*_, **__):
        plt.figure()
        raise ZeroDivisionError("<oops>")

    monkeypatch.setattr(oi.pl, "kernel_pca", raise_error)
    current = plt.figure()
    other = plt.figure()
    plt.figure(current)
    try:
        with matplotlib.rc_context({"text.usetex": True, "svg.fonttype": "path", "interactive": True}):
            settings = dict(matplotlib.rcParams)
            # Warnings are errors here, and the file must be written regardless.
            with pytest.raises(UserWarning, match="ZeroDivisionError: <oops>"):
                oi.report(select_results(analysed_mdata, "fuse_kernels", "kernel_pca"), tmp_path / "report.html")
            assert dict(matplotlib.rcParams) == settings
        assert plt.gcf() is current
        assert plt.get_fignums()[-1] == other.number
    finally:
        plt.close(current)
        plt.close(other)
    page = ParsedPage(tmp_path / "report.html")
    assert "could not be drawn. (ZeroDivisionError: <oops>)" in page.sections["Embeddings"]
    assert len(page.images) == 1


def test_existing_file_is_preserved_without_overwrite(tmp_path, monkeypatch):
    path = tmp_path / "report.html"
    path.write_text("mine")
    with raises_input_error("path", "overwrite=True") as caught:
        oi.report(make_mudata(), path)
    assert isinstance(caught.value, FileExistsError)
    with monkeypatch.context() as patch:
        patch.setattr("omicsint._report.page.ReportResults", lambda mdata: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            oi.report(make_mudata(), path, overwrite=True)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]
    oi.report(make_mudata(), str(path), overwrite=True, title="Ours")
    assert "<h1>Ours</h1>" in path.read_text(encoding="utf-8")


def test_invalid_arguments_are_rejected(tmp_path):
    with pytest.raises(TypeError, match="must be a MuData"):
        oi.report(make_mudata()["rna"], tmp_path / "report.html")
    with raises_input_error("path") as caught:
        oi.report(make_mudata(), None)
    assert isinstance(caught.value, TypeError)
    with raises_input_error("title") as caught:
        oi.report(make_mudata(), tmp_path / "report.html", title=3)
    assert isinstance(caught.value, TypeError)
    with pytest.raises(FileNotFoundError, match="does not exist"):
        oi.report(make_mudata(), tmp_path / "absent" / "report.html")
    with pytest.raises(IsADirectoryError):
        oi.report(make_mudata(), tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.fixture
def run_chromium(tmp_path):
    program = shutil.which("chromium")
    if program is None:
        if os.environ.get("OMICSINT_REQUIRE_CHROMIUM") == "1":
            pytest.fail("OMICSINT_REQUIRE_CHROMIUM is set, but chromium is not on PATH.")
        pytest.skip("needs chromium on PATH")
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
    flags += ["--disable-component-update", "--disable-sync", f"--user-data-dir={tmp_path / 'profile'}"]
    flags += ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []

    def run_command(*arguments):
        command = [program, *flags, *arguments]
        return subprocess.run(command, capture_output=True, encoding="utf-8", check=True, timeout=180).stdout

    return run_command


MEASUREMENT_PAGE = """<iframe src="report.html" style="width: 360px; border: 0"></iframe><pre></pre>
<script>
onload = () => {
  const view = frames[0], page = view.document, all = [...page.querySelectorAll("*")];
  document.querySelector("pre").textContent = JSON.stringify({
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    injected: page.querySelectorAll("script, b, i, u, iframe, object, [onerror]").length,
    shown: [...page.images].map(image => image.naturalWidth > 0),
    outside: all.flatMap(element => element.getAttribute("src") ?? element.getAttribute("href") ?? [])
      .filter(address => !/^(data:|#)/.test(address)).length,
    requests: view.performance.getEntriesByType("resource").length,
    lost: [...page.links].filter(link => page.querySelector(link.hash + " h2").textContent != link.text).length,
  });
};
</script>"""


def test_narrow_viewport_has_no_overflow_and_no_requests(full_page, run_chromium, tmp_path):
    # Without its content policy, which would hide what the markup does.
    markup, removed = re.subn(r"<meta http-equiv[^>]*>", "", full_page.path.read_text(encoding="utf-8"))
    assert removed == 1
    assert not re.search(r"url\(|@import", markup)
    (tmp_path / "report.html").write_text(markup, encoding="utf-8")
    measurement_path = tmp_path / "measure.html"
    measurement_path.write_text(MEASUREMENT_PAGE)
    dom = run_chromium("--allow-file-access-from-files", "--dump-dom", measurement_path.as_uri())
    measurements = json.loads(re.search(r"<pre>(.*?)</pre>", dom)[1])
    assert measurements.pop("shown") == [True] * len(full_page.images)
    assert measurements == {"overflow": 0, "injected": 0, "outside": 0, "requests": 0, "lost": 0}


def test_printed_pdf_has_expected_page_count(full_page, run_chromium, tmp_path):
    run_chromium(f"--print-to-pdf={tmp_path / 'report.pdf'}", full_page.path.as_uri())
    assert 5 <= len(re.findall(rb"/Type /Page\b", (tmp_path / "report.pdf").read_bytes())) <= 14
