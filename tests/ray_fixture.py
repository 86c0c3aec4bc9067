import pytest

from higgs_tune.engines import EngineOptions, shared_ray


@pytest.fixture(scope="session")
def running_ray():
    """One real Ray for all sweeps of this process that ask for the engine `ray`, to spare each its start.

    The first of them starts it. Sweeps on `auto` stay local.
    """
    with shared_ray(EngineOptions("ray", cpus=2), None):
        yield
