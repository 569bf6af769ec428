"""The OpenEnv adapter, with OpenEnv's own server and client on loopback."""

import socket
import threading

import pytest
import uvicorn

pytest.importorskip("openenv")
lazy from openenv.core import GenericEnvClient

from parlour_games.environment import Environment
lazy from parlour_games.adapters.openenv import create_app


def create_environment():
    return Environment("one-night", seats=[1, 2], opponents="naive", rewards={"win": 1, "format": 1})


@pytest.fixture
def server_url():
    server = uvicorn.Server(uvicorn.Config(create_app(create_environment()), log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        server.should_exit = True
        thread.join()


def test_concurrent_sessions_match_local_environment(server_url):
    local = create_environment()
    observations = local.reset(5)
    with GenericEnvClient(base_url=server_url).sync() as client, GenericEnvClient(base_url=server_url).sync() as other:
        result = client.reset(seed=5)
        other.reset(seed=6)
        while not result.done:
            seat = result.observation["seat"]
            assert result.observation["messages"] == observations[seat].messages
            assert result.observation["reply_schema"] == observations[seat].schema
            text = local.sample_replies("naive")[seat]
            result, observations = client.step({"text": text}), local.step({seat: text})
        assert local.done
        assert result.reward == local.compute_reward()
        assert result.observation["scores"] == local.compute_scores()
        assert client.state().keys() == {"episode_id", "step_count"}
        with pytest.raises(RuntimeError, match="has ended"):
            client.step({"text": "more"})
