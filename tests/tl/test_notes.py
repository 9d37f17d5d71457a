"""The notes of `ExtractedData` in every result and conclusion."""

import pytest
from report.helpers import RIDGE, ParsedPage
from support.cohorts import make_mudata
from support.evaluation import run_evaluation

import omicsint as oi
from omicsint._errors import Ref
from omicsint._io.mudata.input_spec import ExtractedData
from omicsint._report.conclusion import build_conclusion

TOOLS = {
    "evaluate": lambda mdata: run_evaluation(mdata, cv=2),
    "fit": lambda mdata: oi.tl.fit(mdata, model=RIDGE, key_added="fit"),
    "rank_features": lambda mdata: oi.tl.rank_features(mdata, model=RIDGE, n_bootstraps=2),
    "panel": lambda mdata: oi.tl.panel(mdata, model=RIDGE, sizes=2, cv=2, n_bootstraps=2),
}


@pytest.mark.parametrize("key", TOOLS)
def test_note_is_stored_and_printed_once(key, monkeypatch, tmp_path):
    extract = ExtractedData.from_mudata

    def extract_with_note(*args, **kwargs):
        extracted = extract(*args, **kwargs)
        extracted.notes.append(f"A column was used as {Ref('groups')}.")
        return extracted

    monkeypatch.setattr(ExtractedData, "from_mudata", extract_with_note)
    monkeypatch.setattr("omicsint._report.page.SECTIONS", {"Conclusion": build_conclusion})
    mdata = make_mudata()
    TOOLS[key](mdata)
    assert f"A column was used as {Ref('groups')}." in mdata.uns[key]["notes"]
    if key in ("evaluate", "panel"):
        assert "A column was used as `groups`." in mdata.uns[key]["conclusion"].splitlines()
    oi.report(mdata, tmp_path / "report.html")
    assert ParsedPage(tmp_path / "report.html").sections["Conclusion"].count("A column was used as") == 1
