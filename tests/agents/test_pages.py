import json
import subprocess
import sys
from io import StringIO
from itertools import pairwise

import pytest
from django.core.management import CommandError, call_command

from parlour.agents.forms import AgentForm
from parlour.agents.models import Agent, Trial
from parlour.work.tasks import run_queued_jobs
from parlour_games.agents.templates import TEMPLATES
from parlour_games.registry import GAMES
from tests.agents.helpers import build_error_response
from tests.processes import LocalSite

pytestmark = pytest.mark.django_db
BASE_URL = "http://127.0.0.1:9/hidden/v1"


@pytest.fixture
def hosted():
    config = {"kind": "remote", "model": "big", "base_url": BASE_URL, "api_key_env": "BIG_API_KEY"}
    return Agent.objects.create(name="hosted", config=config)


def build_form_data(user, agent=None, **changes):
    """Return the POST data that a browser sends for the initial form, with `changes` applied."""
    form = AgentForm(user, agent or Agent(config={}))
    values = {field.name: field.value() for field in form if not field.field.disabled} | changes
    sent = {name: value for name, value in values.items() if value is not False and value is not None}
    return {name: str(value).replace("\n", "\r\n") for name, value in sent.items()}


def call_api(client, method, path, data=None):
    return getattr(client, method)(f"/api/v1/agents/{path}", data, content_type="application/json")


def test_admin_adds_a_remote_agent_and_runs_a_trial(admin_client, admin_user, endpoint):
    changes = {"name": "Mine", "kind": "remote", "model": "m", "base_url": f"{endpoint.url}/", "styles": "probe=digest"}
    changes |= {"intent": "on", "digest.user": "$seat\n$question", "try": ""}
    assert admin_client.post("/agents/+new/", build_form_data(admin_user, **changes)).url == "/agents/mine/"
    spec = Agent.objects.get_by_name("mine").spec
    assert spec.base_url == endpoint.url
    assert spec.styles == {"probe": "digest"}
    assert spec.intent is True
    assert spec.templates == {"digest.user": "$seat\n$question"}
    assert "Waiting for a worker" in admin_client.get("/agents/mine/").text
    run_queued_jobs("models")
    assert not endpoint.bodies
    run_queued_jobs("live")
    page = admin_client.get("/agents/mine/trial/").text
    assert page.count(">Valid<") == 3
    assert "Hello." in page
    assert "hx-get" not in page

    endpoint.script = lambda body: build_error_response(404, "No such <b>model</b>")
    assert call_api(admin_client, "post", "mine/trial/", {}).status_code == 202
    run_queued_jobs("live")
    assert call_api(admin_client, "get", "mine/trial/").json()["state"] == "failed"
    page = admin_client.get("/agents/mine/trial/").text
    assert "No such &lt;b&gt;model" in page
    assert "127.0.0.1" not in page


def test_local_model_trial_runs_only_on_the_models_queue(tiny):
    agent = Agent.objects.create(name="tiny", config={"kind": "local", "model": tiny, "max_tokens": 16})
    Trial.create_and_enqueue(agent, GAMES["avalon"])
    run_queued_jobs("live")
    assert agent.trials.get().state == "queued"
    run_queued_jobs("models")
    assert [decision["reply"]["call"]["error"] for decision in agent.trials.get().decisions] == [""] * 3


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"api_key_env": "sk-hunter2"}, "never the key itself"),
        ({"base_url": "https://me:sk-hunter2@127.0.0.1/v1"}, "no login"),
        ({"api_key_env": "sk-hunter2", "temperature": "warm"}, "Enter a number"),
        ({"base_url": ""}, "needs the address"),
        ({"name": "STRONG"}, "already exists"),
        ({"styles": "probe"}, "should be &#x27;transcript&#x27;"),
        ({"digest.user": "$oops"}, "uses $oops"),
    ],
)
def test_invalid_form_shows_the_error_and_keeps_all_input_except_keys(admin_client, admin_user, changes, message):
    valid_data = {
        "name": "new",
        "kind": "remote",
        "model": "m",
        "base_url": BASE_URL,
        "about": "Keep me",
        "belief": "on",
    }
    page = admin_client.post("/agents/+new/", build_form_data(admin_user, **valid_data | changes)).text
    assert message in page
    assert "Keep me" in page
    assert " checked" in page
    assert "hunter2" not in page
    assert not Agent.objects.filter(about="Keep me").exists()


def test_researcher_can_edit_a_copy_but_cannot_set_or_read_an_endpoint(client, researcher, hosted):
    client.force_login(researcher)
    data = build_form_data(researcher, Agent(config=hosted.config), name="cold", temperature=0)
    client.post("/agents/hosted/copy/", data | {"base_url": "http://127.0.0.1:8/v1", "model": "other"})
    assert Agent.objects.get_by_name("cold").spec == hosted.spec.copy_with_changes(temperature=0)
    for config in {"base_url": BASE_URL}, {"api_key_env": "X_API_KEY"}, {"model": "other"}, {"adapter": "../x"}:
        assert call_api(client, "patch", "hosted/", {"config": config}).status_code == 400
    assert call_api(client, "patch", "hosted/", {"open_to_visitors": True}).status_code == 400
    assert call_api(client, "post", "", {"name": "own", "config": hosted.config}).status_code == 400
    assert call_api(client, "delete", "hosted/").status_code == 403
    created = call_api(client, "post", "", {"name": "sr", "copy_of": "hosted", "config": {"belief": True}})
    assert created.status_code == 201
    assert created.json()["config"]["belief"] is True
    for path in "/agents/", "/agents/cold/", "/agents/cold/edit/", "/agents/cold/copy/", "/api/v1/agents/":
        response = client.get(path)
        assert response.status_code == 200
        assert "/hidden/" not in response.text
        assert "BIG_API_KEY" not in response.text


def test_visitors_can_list_only_agents_open_to_them(client, hosted):
    listed = call_api(client, "get", "").json()["results"]
    assert [agent["name"] for agent in listed] == ["strong", "naive", "random"]
    assert "config" not in listed[0]
    assert call_api(client, "get", "hosted/").status_code == 404
    assert call_api(client, "post", "strong/trial/", {}).status_code == 401
    assert client.get("/agents/").status_code == client.post("/agents/strong/trial/").status_code == 302


@pytest.mark.parametrize("game", GAMES)
def test_agent_page_shows_prompts_for_every_game(admin_client, game):
    page = admin_client.get(f"/agents/qwen2-5-7b/?game={game}").text
    assert page.count(TEMPLATES["transcript.system"][:20]) >= 2
    assert GAMES[game].title in page


def test_serve_includes_checkpoints_and_defaults_to_loopback(settings, tmp_path, monkeypatch):
    settings.MEDIA_ROOT = tmp_path
    (tmp_path / "run").mkdir()
    (tmp_path / "run/adapter_config.json").write_text('{"r": 24}')
    Agent.objects.create(name="tuned", config={"kind": "local", "model": "org/base", "adapter": "run"})
    call_command("serve", "tuned", "--print", "--json", stdout=(out := StringIO()))
    command = json.loads(out.getvalue())["command"]
    flags = dict(pairwise(command))
    assert command[:3] == ["vllm", "serve", "org/base"]
    assert flags["--host"] == "127.0.0.1"
    assert flags["--max-lora-rank"] == "32"
    assert json.loads(flags["--lora-modules"]) == {"name": "tuned", "path": str(tmp_path / "run")}
    monkeypatch.delenv("VLLM_API_KEY", raising=False)
    with pytest.raises(CommandError, match="VLLM_API_KEY"):
        call_command("serve", "org/base", "--host", "0.0.0.0", "--print")
    with pytest.raises(CommandError, match="uv pip install"):
        call_command("serve", "org/base", "--vllm", tmp_path / "absent")


def test_serve_passes_extra_arguments_to_vllm(tmp_path):
    command = [sys.executable, "-m", "parlour", "serve", "org/base", "--vllm", "echo", "--", "--seed", "3"]
    process = subprocess.run(command, env=LocalSite(tmp_path).env, capture_output=True, text=True, check=True)
    assert "serve org/base --host 127.0.0.1 --port 8001" in process.stdout
    assert process.stdout.endswith("--seed 3\n")
