"""The remote backend against a real llama-server, which runs SmolLM2."""

import shutil
from urllib.request import urlopen

import pytest

from parlour.operations.ports import find_free_port, run_server_process
from parlour_games.agents import CPU_MODEL, AgentSpec, ConfigurationError, make_policy
from parlour_games.engine import Status
from tests.agents.helpers import find_request
from tests.processes import wait_until

API_KEY = "llama-test-key-123456"
CONTEXT_LENGTH = 1024


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    if not shutil.which("llama-server"):
        pytest.skip("llama-server is not on PATH (conda-forge has it, as llama.cpp)")
    pytest.importorskip("torch", reason="converting the model needs the train extra")
    from parlour_bench.gguf_writer import write_gguf

    directory = tmp_path_factory.mktemp("llama")
    port = find_free_port()
    command = ["llama-server", "--model", write_gguf(CPU_MODEL, directory / "model.gguf"), "--alias", "smol"]
    command += ["--host", "127.0.0.1", "--port", str(port), "--api-key", API_KEY]
    command += ["--ctx-size", str(CONTEXT_LENGTH), "--parallel", "1", "--threads", "1"]
    with run_server_process(command, port):
        wait_until(lambda: is_healthy(port))
        yield f"http://127.0.0.1:{port}/v1"


def is_healthy(port):
    try:
        return urlopen(f"http://127.0.0.1:{port}/health", timeout=5).status == 200
    except OSError:
        return False


@pytest.fixture
def spec(url, monkeypatch):
    monkeypatch.setenv("LLAMA_API_KEY", API_KEY)
    return AgentSpec(kind="remote", model="smol", base_url=url, api_key_env="LLAMA_API_KEY", max_tokens=48)


def test_schema_constrained_moves_are_valid(spec):
    speech, vote = make_policy(spec.copy_with_changes(intent=True, temperature=0, styles={"speak": "digest"})).answer(
        [find_request("speak"), find_request("vote")]
    )
    assert speech.status == Status.OK, (speech.call, vote.call)
    assert vote.status == Status.OK, (speech.call, vote.call)
    assert len(speech.move.split()) > 2
    assert speech.intent in ("approve", "reject")
    assert vote.call.prompt_tokens > 400
    assert vote.call.reply_tokens > 3


def test_truncated_speech_is_accepted(spec):
    [reply] = make_policy(spec.copy_with_changes(max_tokens=12, temperature=0, style="digest")).answer(
        [find_request("speak")]
    )
    assert reply.status is Status.OK
    assert reply.move
    assert not reply.call.raw.rstrip().endswith("}")


@pytest.mark.slow
def test_prompt_is_truncated_to_the_server_context(spec):
    [reply] = make_policy(spec).answer([find_request("vote", after=30)])
    assert reply.status is Status.OK
    assert reply.call.dropped_lines > 0
    assert reply.call.prompt_tokens < CONTEXT_LENGTH


def test_invalid_key_or_model_is_reported(spec, monkeypatch):
    with pytest.raises(ConfigurationError, match=r"no model smoll\. It has: smol"):
        make_policy(spec.copy_with_changes(model="smoll")).answer([find_request("vote")])
    monkeypatch.setenv("LLAMA_API_KEY", "not-the-right-key")
    with pytest.raises(ConfigurationError, match="refused the key in LLAMA_API_KEY"):
        make_policy(spec).answer([find_request("vote")])
