import pytest

from agentls.testing.model import WIRES, ScriptedModel


@pytest.fixture
def model():
    with ScriptedModel() as model:
        yield model
    assert model.refused == []


@pytest.fixture(params=WIRES)
def wire(request):
    return request.param
