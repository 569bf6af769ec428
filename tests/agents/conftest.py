import pytest

from parlour_games.agents.remote import get_cached_backend
from tests.agents.helpers import ScriptedServer
from tests.tiny_model import write_tiny_model


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    pytest.importorskip("torch", reason="local models need the train extra")
    return write_tiny_model(tmp_path_factory.mktemp("tiny"))


@pytest.fixture
def endpoint():
    with ScriptedServer() as server:
        yield server
        server.shutdown()
    get_cached_backend.cache_clear()
