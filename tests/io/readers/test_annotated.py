import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from featsift.errors import InputError
from featsift.io.readers.annotated import from_anndata, is_anndata, obs_column
from featsift.io.source import TableSource
from featsift.io.table import load_features
from tests.io.files import load, refusal, write

anndata = pytest.importorskip("anndata")
pytestmark = pytest.mark.filterwarnings("ignore:The 'future.infer_string' option")

COUNTS = np.random.default_rng(0).poisson(1, (12, 4)).astype(np.float32)
GENES = ("TP53", "CD4", "MYC", "ESR1")
STATUS = ["ill", "well"] * 6


def cohort(form=np.array, genes=GENES):
    obs = pd.DataFrame({"status": STATUS, "age": np.arange(12) * 3 + 30, "site": list("aabb") * 3})
    obs.index = [f"s{row}" for row in range(12)]
    return anndata.AnnData(form(COUNTS), obs, pd.DataFrame(index=list(genes)), layers={"twice": 2 * COUNTS})


def saved(folder, adata):
    with pd.option_context("future.infer_string", False):  # anndata 0.12 cannot write pandas 3's text
        adata.obs, adata.var = (
            one.astype({name: object for name in one if name != "age"}).set_axis(one.index.astype(object))
            for one in (adata.obs, adata.var)
        )
        adata.write_h5ad(folder / "t.h5ad")
    return folder / "t.h5ad"


@pytest.mark.parametrize("form", [np.array, sparse.csr_matrix, sparse.csc_matrix])
def test_a_file_keeps_its_genes_and_its_form(tmp_path, form):
    path = saved(tmp_path, cohort(form))
    table = load(path, "status", group="site")
    X = table.data.X
    assert (table.data.names, table.data.y.tolist()) == (GENES, STATUS)
    assert table.data.groups.tolist() == list("aabb") * 3
    assert sparse.issparse(X) == (form is not np.array)
    np.testing.assert_array_equal(X.toarray() if sparse.issparse(X) else X, COUNTS)
    assert table.set_aside == {"sample": "an identifier", "age": "an annotation"}

    table = load(path, "status", include=["age"])
    assert (table.data.names, sparse.issparse(table.data.X)) == (("age", *GENES), form is not np.array)
    X, kept = load_features(TableSource(str(path)), ["MYC", "age"], ["sample"])
    np.testing.assert_array_equal((X.toarray() if sparse.issparse(X) else X.to_numpy())[:, 0], COUNTS[:, 2])
    assert kept["sample"][11] == "s11"


def test_layers_and_labels_by_the_index(tmp_path):
    path = saved(tmp_path, cohort())
    assert "not 'twice'" in load(path, "status").notes[0]
    np.testing.assert_array_equal(load(path, "status", sheet="twice").data.X, 2 * COUNTS)
    assert "Did you mean 'twice'" in refusal(path, "status", sheet="twise")
    labels = write(tmp_path, "id,y\n" + "".join(f"s{row},{row / 2}\n" for row in reversed(range(12))))
    assert load(path, labels=str(labels), key="id").data.y.tolist() == [row / 2 for row in range(12)]


def test_categories_stay_categories_without_their_missing_values(tmp_path):
    adata = cohort()
    adata.obs["status"], adata.obs["site"] = ["NA", *STATUS[1:]], list("012") * 4
    table = load(saved(tmp_path, adata), "status", include=["site"])
    assert (table.data.y.tolist(), table.kinds["site"]) == (STATUS[1:], "category")
    assert "without a target in 'status': sample s0" in table.notes[-1]


def test_in_memory(tmp_path):
    adata = cohort()
    X, names, obs = from_anndata(adata[2:, 1:])
    assert (list(X), names) == (list(GENES[1:]), GENES[1:])
    np.testing.assert_array_equal(X, COUNTS[2:, 1:])
    assert obs_column(obs, "status").tolist() == STATUS[2:]
    with pytest.raises(InputError, match="Did you mean 'status'"):
        obs_column(obs, "statos")
    backed = anndata.read_h5ad(saved(tmp_path, cohort(sparse.csr_matrix)), backed="r")
    X, names, _ = from_anndata(backed)
    assert (X.format, X.toarray().tolist(), names) == ("csc", COUNTS.tolist(), GENES)
    assert (is_anndata(adata), is_anndata(X)) == (True, False)


@pytest.mark.filterwarnings("ignore:Variable names are not unique")
def test_repeated_genes_are_refused():
    with pytest.raises(InputError, match=r"'a'.*var_names_make_unique"):
        from_anndata(cohort(genes="abca"))
