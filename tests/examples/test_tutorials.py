"""Each tutorial ends as it says. The cluster's is in tests/engine/test_hosts.py, since it needs hosts."""

from tests.examples.tutorials import follow


def test_a_tall_table(tmp_path):
    search, page = follow("tall", tmp_path)
    assert set(search.get_feature_names_out()) == {"income", "debt_ratio", "late_payments", "purpose"}
    assert 'Repeats <span class="name">income</span>' in page
    assert (tmp_path / "model" / "model.txt").exists()


def test_a_cohort(tmp_path):
    search, _ = follow("cohort", tmp_path)
    assert sorted(map(sorted, search.clusters_)) == [["age"], ["gene0", "gene100"], ["gene1"], ["gene2"]]
