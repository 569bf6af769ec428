"""A mock of vLLM, which samples token by token with llguidance as vLLM does."""

import json
from contextlib import nullcontext
from http.server import BaseHTTPRequestHandler, HTTPServer

import llguidance
import llguidance.hf
import llguidance.torch
import torch
from peft import PeftModel

from parlour_games.inference.model_loader import load_model


class FakeVllmHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        base = {"id": self.server.name, "root": self.server.name, "max_model_len": 4096}
        self.send_data({"data": [base, *({"id": name, "parent": base["id"]} for name in self.server.adapters)]})

    def do_POST(self):
        body, server = json.loads(self.rfile.read(int(self.headers["Content-Length"]))), self.server
        if self.path == "/v1/load_lora_adapter":
            assert body["lora_path"] not in server.paths
            server.paths.append(body["lora_path"])
            server.adapters[body["lora_name"]] = PeftModel.from_pretrained(
                load_model(server.model_directory)[0], body["lora_path"]
            )
        elif self.path == "/v1/unload_lora_adapter":
            del server.adapters[body["lora_name"]]
        handler = {"/v1/completions": self.create_completion, "/v1/chat/completions": self.create_chat_completion}.get(
            self.path
        )
        self.send_data(handler(body) if handler else "Success")

    def create_chat_completion(self, body):
        server = self.server
        model = (
            server.adapters.get(body["model"] if server.fault != "base" else "")
            or load_model(server.model_directory)[0]
        )
        ids = server.tokenizer.apply_chat_template(body["messages"], add_generation_prompt=True)["input_ids"]
        top_logprobs = (
            model(torch.tensor([ids], device=model.device)).logits[0, -1].log_softmax(0).topk(body["top_logprobs"])
        )
        return {
            "choices": [
                {"logprobs": {"content": [{"top_logprobs": [{"logprob": p} for p in top_logprobs.values.tolist()]}]}}
            ]
        }

    def create_completion(self, body):
        server, ids, logprobs = self.server, [], []
        model = server.base_model if body["model"] == server.name else server.adapters[body["model"]]
        generator = torch.Generator().manual_seed(body["seed"])
        server.sampled_models.add(body["model"])
        grammar = llguidance.grammar_from("grammar", body["structured_outputs"]["grammar"])
        matcher = llguidance.LLMatcher(server.vocabulary, grammar)
        mask = llguidance.torch.allocate_token_bitmask(1, server.vocabulary.vocab_size)
        while len(ids) < body["max_tokens"] and server.vocabulary.eos_token not in ids:
            with torch.no_grad(), model.disable_adapter() if server.fault.startswith("base") else nullcontext():
                logits = model(torch.tensor([body["prompt"] + ids], device=model.device)).logits[0, -1].cpu()
            llguidance.torch.fill_next_token_bitmask(matcher, mask)
            if server.fault != "no grammar":
                logits[(mask[0, :, None] >> torch.arange(32) & 1).flatten()[: len(logits)] == 0] = -torch.inf
            ids.append(int(torch.multinomial(logits.softmax(0), 1, generator=generator)))
            logprobs.append(float(logits.log_softmax(0)[ids[-1]]))
            matcher.try_consume_tokens(ids[-1:])
        choice = {"index": 0, "token_ids": ids, "logprobs": {"token_logprobs": logprobs}}
        choice["text"] = server.tokenizer.decode(ids, skip_special_tokens=body["skip_special_tokens"])
        choice["finish_reason"] = "stop" if matcher.is_stopped() else "length"
        return {"model": server.name if server.fault == "name" else body["model"], "choices": [choice]}

    def send_data(self, data):
        self.send_response(200)
        self.send_header("Content-Type", "text/plain" if isinstance(data, str) else "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(data).encode())

    def log_message(self, *args):
        pass


def create_mock_server(model_directory, port=0):
    server = HTTPServer(("127.0.0.1", port), FakeVllmHandler)
    server.name = server.model_directory = model_directory
    server.base_model, server.tokenizer = load_model(model_directory)
    server.adapters, server.paths, server.fault, server.sampled_models = {}, [], "", set()
    server.vocabulary = llguidance.hf.from_tokenizer(server.tokenizer)
    return server
