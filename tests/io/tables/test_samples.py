import pytest


@pytest.mark.parametrize("parameter", ["label", "groups"])
@pytest.mark.parametrize("other", ["AA", "A a", "Aa."])
def test_similar_labels_require_match_labels(other, parameter, apply_hints):
    tables = {"rna": "sample,g\na,1\nb,2\nc,3\n", "samples": f"sample,y\na,{other}\nb,Aa\nc,Aa\n", parameter: "y"}
    merged, separate = apply_hints(f"both 'Aa' and '{other}'", **tables)
    assert (list(merged.obs["y"]), list(separate.obs["y"])) == (["Aa"] * 3, [other, "Aa", "Aa"])
