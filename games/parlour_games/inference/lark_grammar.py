"""Compiles a reply's JSON schema to the Lark grammar that the worker and vLLM both sample under."""

import json
from functools import lru_cache
from typing import Any

from parlour_games.errors import ConfigurationError

Schema = dict[str, Any]
FREE_TEXT_MARKER = "\0"
"""Stands for a free text in `LarkGrammar.longest_structure`."""
THOUGHT_KEY = "x-thought"
"""A schema's optional entry for a thought before the JSON. See `thinking.add_thought_to_schema`."""
MAX_ITEMS = 8
"""For an array whose schema sets no limit."""


def encode_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def get_thought_limit(schema: Schema) -> int:
    """Return the most tokens that come before the JSON: the thought and its delimiters."""
    thought = schema.get(THOUGHT_KEY)
    return len(thought["start_ids"]) + thought["max_tokens"] + len(thought["end_ids"]) if thought else 0


class LarkGrammar:
    """A schema as a grammar with fixed spacing and key order, so that the model samples only the values.

    llguidance's own translation cannot keep an array's items distinct.
    """

    def __init__(self, schema: Schema) -> None:
        self.rules: list[str] = []
        start, self.longest_structure = self.compile_value(schema)
        thought = self.compile_thought(schema[THOUGHT_KEY]) if THOUGHT_KEY in schema else ""
        self.text = "\n".join([f"start: {thought}{start}", *self.rules])

    def compile_thought(self, thought: Schema) -> str:
        """Return an expression for a thought. Its text has no "<", so it cannot contain a delimiter."""
        self.rules.append(f"thought[max_tokens={thought['max_tokens']}]: /[^<]*/")
        start, end = ("".join(f"<[{token_id}]> " for token_id in thought[key]) for key in ("start_ids", "end_ids"))
        return f"{start}thought {end}"

    def get_token_limit(self, max_tokens: int) -> int:
        """Return the limit to send to a server, raised if `max_tokens` could truncate a reply that has no free text."""
        if FREE_TEXT_MARKER in self.longest_structure:
            return max_tokens
        return max(max_tokens, len(self.longest_structure.encode()) + 1)

    def add_rule(self, body: str) -> str:
        name = f"r{len(self.rules)}"
        self.rules.append(f"{name}: {body}")
        return name

    def compile_value(self, schema: Schema) -> tuple[str, str]:
        """Return an expression for `schema`'s values, and the longest value with a marker for each free text."""
        kind = schema.get("type")
        if "enum" in schema:
            options = [encode_json(option) for option in schema["enum"]]
            longest = max(options, key=lambda option: len(option.encode()))
            return self.add_rule(" | ".join(map(encode_json, options))), longest
        if kind == "object":
            # `required` keeps its order in a database, where `properties` may not.
            keys = dict.fromkeys([*schema.get("required", ()), *schema["properties"]])
            parts = [(f"{encode_json(key)}: ", *self.compile_value(schema["properties"][key])) for key in keys]
            body = ' ", " '.join(f"{encode_json(key)} {expression}" for key, expression, _ in parts)
            return f'"{{" {body} "}}"', "{" + ", ".join(key + longest for key, _, longest in parts) + "}"
        if kind == "array":
            return self.compile_array(schema)
        if kind == "string":
            repeat = f"{{{schema.get('minLength', 0)},{schema.get('maxLength', '')}}}"
            return self.add_rule(rf'/"([^"\\\x00-\x1F\x7F]|\\["\\n]){repeat}"/'), f'"{FREE_TEXT_MARKER}"'
        if kind == "number" and (schema.get("minimum"), schema.get("maximum")) == (0, 1):
            return self.add_rule(r"/0(\.[0-9]{1,2})?|1(\.0)?/"), "0.25"
        if kind == "boolean":
            return self.compile_value({"enum": [True, False]})
        if kind == "integer" and {"minimum", "maximum"} <= schema.keys():
            longest = max(str(schema["minimum"]), str(schema["maximum"]), key=len)
            return self.add_rule(f"%json {encode_json(schema)}"), longest
        raise ConfigurationError(f"A model cannot be held to this part of a schema: {encode_json(schema)}")

    def compile_array(self, schema: Schema) -> tuple[str, str]:
        min_items: int = schema.get("minItems", 0)
        max_items: int = schema.get("maxItems", max(min_items, MAX_ITEMS))
        item, longest = self.compile_value(schema["items"])
        options = schema["items"].get("enum") if schema.get("uniqueItems") else None

        @lru_cache(None)
        def compile_remaining_items(count: int, used_indices: frozenset[int]) -> str:
            """Return the rule for what follows `count` items. Unique items get one rule per set of used options."""
            comma = '", " ' if count else ""
            alternatives = ['"]"'] if count >= min_items else []
            if count < max_items and options:
                unused_indices = [index for index in range(len(options)) if index not in used_indices]
                alternatives += [
                    f"{comma}{encode_json(encode_json(options[index]))} "
                    + compile_remaining_items(count + 1, used_indices | {index})
                    for index in unused_indices
                ]
            elif count < max_items:
                alternatives.append(f"{comma}{item} {compile_remaining_items(count + 1, used_indices)}")
            return self.add_rule(" | ".join(alternatives))

        return f'"[" {compile_remaining_items(0, frozenset())}', f"[{', '.join([longest] * max_items)}]"
