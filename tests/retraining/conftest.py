import pytest

from coralbot.sandbox.sample import generate_history


@pytest.fixture
def tenant(data):
    tenant = data.tenant("local")
    tenant.graph.put_changes(generate_history(100))
    return tenant
