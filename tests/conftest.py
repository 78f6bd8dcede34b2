from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick", max_examples=25, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")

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
]


def pytest_collection_modifyitems(items):
    places = {Path(__file__).parent / name: place for place, name in enumerate(FIRST)}
    items.sort(key=lambda item: places.get(item.path, len(places)))


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public data sets beside the checkout. Tests that ask for it skip without it."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data sets are not beside this checkout")
    return folder
