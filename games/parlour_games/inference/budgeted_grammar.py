"""The reply grammar for vLLM, which closes free text at its token budget as the worker's sampler does."""

import json
import re

from parlour_games.inference.lark_grammar import FREE_TEXT_MARKER, LarkGrammar, Schema, get_thought_limit

STRUCTURE_BYTES_PER_TOKEN = 3
MIN_TEXT_TOKENS = 4
ESCAPED_CLOSING_QUOTE = re.compile(r'(?<!\\)((?:\\\\)*)\\"(?=[}\]]|, ")')


class BudgetedLarkGrammar(LarkGrammar):
    """The texts of a reply share the tokens that its structure leaves of `budget`. llguidance enforces each share."""

    def __init__(self, schema: Schema, budget: int) -> None:
        structure = LarkGrammar(schema).longest_structure
        text_count, structure_bytes = structure.count(FREE_TEXT_MARKER), len(structure.encode())
        thought_limit = get_thought_limit(schema)
        remaining_token_count = budget - thought_limit - structure_bytes // STRUCTURE_BYTES_PER_TOKEN
        self._tokens_per_text = max(remaining_token_count // max(text_count, 1), MIN_TEXT_TOKENS)
        self.max_tokens = max(budget, thought_limit + structure_bytes + text_count * self._tokens_per_text + 1)
        """The request's limit. It allows one token per byte of structure, so the server never truncates a reply."""
        super().__init__(schema)

    def compile_value(self, schema: Schema) -> tuple[str, str]:
        if schema.get("type") != "string" or "enum" in schema:
            return super().compile_value(schema)
        name, repeat = f"r{len(self.rules)}", f"{{{schema.get('minLength', 0)},{schema.get('maxLength', '')}}}"
        self.rules.append(rf'{name}[max_tokens={self._tokens_per_text}]: /([^"\\\x00-\x1F\x7F]|\\["\\n]){repeat}/')
        return self.add_rule(rf'"\"" {name} "\""'), f'"{FREE_TEXT_MARKER}"'


def repair_final_escape(reply: str) -> str:
    """Remove the backslash from a text that was closed inside an escape sequence: it escapes the closing quote."""
    try:
        json.loads(reply)
    except (ValueError, RecursionError):
        return ESCAPED_CLOSING_QUOTE.sub(r'\1"', reply)
    return reply
