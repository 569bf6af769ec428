"""Greedy decoding with `model.generate` under the reply grammar, as a reference for the inference engine."""

from typing import Any

import torch

from parlour_games.agents.local import LocalBackend
from parlour_games.engine import Call
from parlour_games.inference.grammar import GrammarState


class GrammarLogitsProcessor:
    """Applies the grammar as a logits processor. `generate` runs a forward pass even for forced tokens."""

    def __init__(self, grammar_state: GrammarState, prompt_length: int) -> None:
        self.grammar_state = grammar_state
        self.prompt_length = prompt_length

    def __call__(self, ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        reply_index = ids.shape[1] - self.prompt_length
        if reply_index < len(self.grammar_state.ids):
            return torch.full_like(scores, -torch.inf).index_fill_(
                1, ids.new_tensor([self.grammar_state.ids[reply_index]]), 0
            )
        return scores.masked_fill(~torch.as_tensor(self.grammar_state.mask, device=scores.device), -torch.inf)

    def is_finished(self, ids: torch.Tensor, scores: torch.Tensor, **options: Any) -> torch.Tensor:
        if ids.shape[1] - self.prompt_length > len(self.grammar_state.ids):
            self.grammar_state.append_token(int(ids[0, -1]))
        # With no mask, all remaining tokens are forced, so generation can stop.
        return torch.tensor([self.grammar_state.mask is None], device=ids.device)


def generate_with_transformers(backend: LocalBackend, call: Call) -> list[int]:
    """Return the token ids of the greedy reply to `call`, from `model.generate` on the whole prompt."""
    assert call.schema and call.prompt_ids
    prompt = torch.tensor([call.prompt_ids], device=backend.model.device)
    constraint = GrammarLogitsProcessor(backend.grammar.create_state(call.schema, call.max_tokens), prompt.shape[1])
    backend.model.generate(
        prompt,
        attention_mask=torch.ones_like(prompt),
        do_sample=False,
        repetition_penalty=1.0,
        max_new_tokens=constraint.grammar_state.limit,
        logits_processor=[constraint],
        stopping_criteria=[constraint.is_finished],
    )
    return constraint.grammar_state.ids
