"""Behaviour cloning: converts a player's moves to target token sequences."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from parlour_games.agents import LanguagePolicy, Prompt
from parlour_games.agents.demonstrations import build_target_reply
from parlour_games.agents.local import LocalBackend
from parlour_games.agents.reply_schema import ReplySchema
from parlour_games.agents.spec import AgentSpec
from parlour_games.engine import Call, Policy, Reply, Request, Status
from parlour_games.inference.grammar import Grammar
from parlour_games.inference.lark_grammar import encode_json


class TeacherPolicy:
    """Plays `policy`'s moves and attaches a target call to each reply whose kind of ask satisfies `is_imitated`."""

    batched = True

    def __init__(
        self, policy: Policy, agent: AgentSpec, backend: LocalBackend, is_imitated: Callable[[str], bool] = bool
    ) -> None:
        self.policy, self.agent, self.backend, self.is_imitated = policy, agent, backend, is_imitated

    def answer(self, requests: Sequence[Request]) -> list[Reply]:
        return [
            replace(reply, call=build_target_call(self.agent, self.backend, request, reply))
            if self.is_imitated(request.ask.kind)
            else reply
            for request, reply in zip(requests, self.policy.answer(requests), strict=True)
        ]


def build_target_call(agent: AgentSpec, backend: LocalBackend, request: Request, reply: Reply) -> Call | None:
    """Return the call in which `agent` writes `reply`, or None if that is invalid or exceeds `agent.max_tokens`.

    The call has the agent's own prompt, so it contains only what the seat could see.
    """
    reply_schema = ReplySchema(agent, request)
    rendered, schema, _ = LanguagePolicy(agent, backend).prepare_prompt(request, reply_schema)
    prompt = Prompt(rendered.messages, schema, max_tokens=agent.max_tokens)
    reply = replace(reply, belief=reply.belief or request.belief)
    text = encode_json(build_target_reply(reply_schema, reply, request.create_rng()))
    reply_ids = tokenize_under_grammar(backend.grammar, prompt, text)
    if reply_ids is None or reply.status is not Status.OK:
        return None
    token_fields = {
        "prompt_ids": backend.encode_messages(rendered.messages),
        "reply_ids": reply_ids,
        "logprobs": [0.0] * len(reply_ids),
    }
    return prompt.create_call(text, reply_tokens=len(reply_ids), **token_fields)


def tokenize_under_grammar(grammar: Grammar, prompt: Prompt, text: str) -> list[int] | None:
    """Return token ids for `text` that the grammar accepts, or None. The tokenizer's own tokens are preferred."""
    state, target_bytes = grammar.create_state(prompt.schema, prompt.max_tokens), text.encode()
    while state.mask is not None and (remaining := target_bytes[len(state.output_bytes) :]):
        for candidates in grammar.vocabulary.tokenize_bytes(remaining)[:1], np.flatnonzero(state.mask):
            if valid_tokens := [
                token for token in candidates if state.mask[token] and remaining.startswith(grammar.token_bytes[token])
            ]:
                state.append_token(int(max(valid_tokens, key=lambda token: len(grammar.token_bytes[token]))))
                break
        else:
            return None
    return state.ids if state.output_bytes == target_bytes else None
