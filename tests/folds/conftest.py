import pytest

from tests.folds.scenarios import SCENARIOS, record

pytest.register_assert_rewrite("tests.folds.states")

_recorded = {}


@pytest.fixture(params=[pytest.param(name, marks=pytest.mark.xdist_group(f"folds-{name}")) for name in SCENARIOS])
async def logs(request, tmp_path_factory, anyio_backend):
    """The logs of each scenario in turn. They are recorded once, so that all folds get the same."""
    if request.param not in _recorded:
        _recorded[request.param] = await record(request.param, tmp_path_factory.mktemp("folds"))
    return _recorded[request.param]
