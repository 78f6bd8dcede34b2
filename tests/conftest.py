import gc
import time
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from featsift.native_threads import BOOSTER_THREADS
from tests.shortcuts import take_shortcuts

settings.register_profile(
    "quick", max_examples=25, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")
gc.set_threshold(100_000, 20, 20)  # with so many modules loaded, the usual rate costs 4% of the time
take_shortcuts()

# `make test` hands whole files to its workers in this order, and then the rest. The first compile different
# kernels, so that none is compiled twice at once. The others are long, and would leave a core idle at the end.
FIRST = [
    "scorers/test_exact.py",
    "rankers/test_contract.py",
    "rankers/embedded/test_every_method.py",
    "strategies/test_contract.py",
    "engine/test_hosts.py",
    "engine/test_cluster.py",
    "examples/test_jobs.py",
    "engine/test_resume_after_signals.py",
    "engine/test_private_ray.py",
    "released/test_format_1.py",
    "released/test_format_2.py",
    "examples/test_tutorials.py",
    "workflow/test_export.py",
    "workflow/auto/test_answers.py",
    "workflow/auto/test_curve.py",
    "workflow/objectives/test_losses.py",
    "workflow/objectives/test_series.py",
    "strategies/test_evidence.py",
    "strategies/fuse/test_strategies.py",
    "test_docs.py",
]


# `make quick` leaves out these, and the tests that ask for the public data or a browser. The first start Ray or
# another process, or run examples.
SLOW = (
    "engine/test_hosts.py",
    "engine/test_cluster.py",
    "engine/test_private_ray.py",
    "engine/test_resume_after_signals.py",
    "examples/",
    "test_docs.py",
    "scorers/boosting/test_kernels.py::test_predictions_equal_the_twins_on_a_cpu",
    "cli/test_leaving.py",
    "cli/test_sudden_ends.py",
    "cli/test_select.py::test_import_and_help_load_nothing_heavy",
    "engine/test_deployment.py::test_nodes_install",
    "engine/test_ray_pool.py::test_stray_workers",
    "io/test_limits.py::test_a_table_too_large_for_a_capped_process",
    "io/test_table.py::test_the_options_import_nothing_heavy",
    "report/test_page.py::test_nothing_heavy",
    # These are the longest of the rest.
    "released/",
    "api/test_assess.py::test_noise_is_assessed",
    "workflow/auto/test_answers.py",
    "api/test_reducer.py::test_scikit_learn_checks",
    "api/test_search_answers.py",
    "api/test_search_as_estimator.py::test_scikit_learn_checks",
    "api/test_search_pitfalls.py::test_a_wide_sparse_table",
    "api/test_search_pitfalls.py::test_a_float32_table_is_not_copied",
    "cli/test_predict.py::test_a_stored_booster",
    "cli/test_received_folders.py::test_each_file_damaged",
    "cli/test_streaming.py",
    "engine/test_steering.py",
    "workflow/test_export.py::test_all_that_a_named_model_cleans",
    "engine/test_resume.py::test_a_larger_budget",
    "rankers/embedded/test_hkl.py::test_a_pair_is_found",
    "rankers/embedded/test_kernel_methods.py::test_the_other_criteria",
    "rankers/embedded/test_every_method.py",
    "rankers/test_contract.py::test_scikit_learn_checks",
    "report/test_page.py::test_a_run_made_in_python",
    "scorers/test_exact.py::test_awkward_columns",
    "scorers/test_exact.py::test_mixed_tables",
    "scorers/test_general.py::test_each_named_model",
    "strategies/fuse/test_strategies.py",
    "strategies/fuse/test_tree.py::test_the_compiled_tree_takes",
    "strategies/test_evidence.py::test_p_values",
    "strategies/test_stepwise.py::test_floating_chooses",
)


@pytest.hookimpl(tryfirst=True)  # before -m looks at the marks
def pytest_collection_modifyitems(items):
    for item in items:
        if item.nodeid.removeprefix("tests/").startswith(SLOW) or {"shared_data", "browser"} & set(
            item.fixturenames
        ):
            item.add_marker(pytest.mark.slow)
    places = {Path(__file__).parent / name: place for place, name in enumerate(FIRST)}
    items.sort(key=lambda item: places.get(item.path, len(places)))


@pytest.fixture(autouse=True)
def _no_fit_outlives_its_test():
    """One that a time limit gave up on would take a core from later tests, and hold their boosters to one thread."""
    yield
    deadline = time.monotonic() + 120
    while BOOSTER_THREADS._users and time.monotonic() < deadline:
        time.sleep(0.005)
    if BOOSTER_THREADS._users:
        pytest.exit("A test has left a fit running. Release it before the test ends.", 1)


@pytest.fixture(autouse=True)
def _only_the_reports_tests_render_plots(request, monkeypatch):
    """Elsewhere featsift builds each figure, but matplotlib does not lay it out, which takes 0.1 s a time."""
    if request.path.parent.name != "report":
        monkeypatch.setattr("featsift.report.plots.svg", lambda figure: "<svg></svg>")


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public data sets beside the checkout. Tests that ask for it skip without it."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data sets are not beside this checkout")
    return folder
