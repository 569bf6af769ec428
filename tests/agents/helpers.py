"""Example requests, a stub backend and a scripted chat server."""

import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

from parlour_games.agents import AgentSpec, Completion, LanguagePolicy
from parlour_games.batch import play
from parlour_games.bots import BotPolicy
from parlour_games.engine import Match
from parlour_games.registry import get_game


def create_match(seed=0, game="avalon", **options):
    return Match(get_game(game).setup(seed=seed, options=options))


def find_request(kind, seed=0, after=0):
    """Return the first request of `kind` at or after step `after` in an Avalon match between bots."""
    match = play(create_match(seed), BotPolicy(), lambda m: m.number >= after and m.step.asks[0].kind == kind)
    return match.build_request(match.step.asks[0])


class StubBackend:
    """A backend that always returns `raw`, and counts one token per four characters."""

    context = 1_000_000

    def __init__(self, raw="", is_truncated=False):
        self.raw = raw
        self.is_truncated = is_truncated

    def count(self, messages):
        return sum(len(message["content"]) for message in messages) // 4

    def complete(self, prompts):
        return [Completion(prompt.create_call(self.raw), 0.5, is_truncated=self.is_truncated) for prompt in prompts]


def create_stub_policy(raw="", is_truncated=False, **settings):
    return LanguagePolicy(AgentSpec(kind="local", model="canned", **settings), StubBackend(raw, is_truncated))


def build_chat_response(content, finish="stop", **message):
    choice = {"index": 0, "finish_reason": finish, "message": {"role": "assistant", "content": content, **message}}
    return 200, {"choices": [choice], "usage": {"prompt_tokens": 11, "completion_tokens": 5}}


def build_error_response(status, message, code=None):
    return status, {"error": {"message": message, "code": code}}


def get_first_valid_value(schema):
    if "enum" in schema:
        return schema["enum"][0]
    if schema["type"] == "object":
        return {key: get_first_valid_value(inner) for key, inner in schema["properties"].items()}
    return schema["items"]["enum"][: schema["minItems"]] if schema["type"] == "array" else "Hello."


def respond_with_valid_json(body):
    return build_chat_response(json.dumps(get_first_valid_value(body["response_format"]["json_schema"]["schema"])))


class ScriptedServer(ThreadingHTTPServer):
    """A loopback chat API whose responses come from `script(body)`, to simulate server failures."""

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), ScriptedRequestHandler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.script = respond_with_valid_json
        self.models = build_error_response(404, "Not found")
        self.bodies = []
        self.keys = []
        Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def build_spec(self, **settings):
        return AgentSpec(**{"kind": "remote", "model": "scripted", "base_url": self.url, **settings})

    def handle_error(self, request, client_address):
        """Ignore errors, which occur when a client disconnects after a timeout."""


class ScriptedRequestHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_json(*self.server.models)

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.bodies.append(body)
        self.server.keys.append(self.headers["Authorization"])
        self.send_json(*self.server.script(body))

    def send_json(self, status, data):
        text = (data if isinstance(data, str) else json.dumps(data)).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(text)))
        self.send_header("Retry-After-Ms", "1")
        self.end_headers()
        self.wfile.write(text)

    def log_message(self, *args):
        pass
