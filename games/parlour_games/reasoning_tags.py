"""Detect reasoning (chain-of-thought) tags such as `<think>` in model output, and split the reasoning off."""

import re

THOUGHT_NAME = (
    r"(?:\w{1,12}:)?(?:think(?:ing)?|thoughts?|reason(?:ing)?|reflection|analysis|scratch_?pad|inner_monologue)"
)
BRACKET_NAME = r"(?:think(?:ing)?|thoughts?|reasoning)"
TAG_PATTERNS = {
    "open": [
        rf"<\|?{THOUGHT_NAME}(?: \w+=[^<>]{{0,80}})?\|?>|\[{BRACKET_NAME}\]|◁think▷",
        r"<\|(?:begin_of_thought|start_thinking|thinking_start)\|>",
        r"<\|channel>(?:thought)?|<unused94>(?:thought)?",  # Gemma
        r"(?:<\|start\|>assistant)?<\|channel\|>(?!final)\w*(?:<\|message\|>)?",  # gpt-oss
    ],
    "close": [
        rf"<\|?/{THOUGHT_NAME} ?\|?>|\[/{BRACKET_NAME}\]|◁/think▷",
        r"<\|(?:end_of_thought|end_thinking|thinking_end)\|>|<channel\|>|<unused95>",
    ],
    # gpt-oss. If the server strips special tokens, only "assistantfinal" remains of this marker.
    "final": [r"(?:<\|start\|>assistant)?<\|channel\|>final(?: ?<\|constrain\|>\w*)?(?:<\|message\|>)?|assistantfinal"],
    "end": [r"<\|end\|>"],
    "wrapper": [r"</?(?:answer|response)>|<\|(?:return|(?:begin|end)_of_(?:solution|box)|(?:start|end)_response)\|>"],
}
REASONING_TAG = re.compile(
    "|".join(f"(?P<{name}>{'|'.join(patterns)})" for name, patterns in TAG_PATTERNS.items()), re.IGNORECASE
)


def split_thought(text: str) -> tuple[str, str]:
    """Return the reasoning in `text` and the remaining text.

    An unclosed tag extends to the end of `text`. A closing tag with no opening tag makes all preceding text reasoning,
    because some chat templates put the opening tag in the prompt.
    """
    reasoning_parts: list[str] = []
    answer_parts: list[str] = []
    depth = start = 0
    for tag in REASONING_TAG.finditer(text):
        (reasoning_parts if depth else answer_parts).append(text[start : tag.start()])
        start = tag.end()
        if tag.lastgroup == "open":
            depth += 1
        elif tag.lastgroup in ("close", "end") and depth:
            depth -= 1
        elif tag.lastgroup in ("close", "final"):
            reasoning_parts += answer_parts
            answer_parts.clear()
            depth = 0
    (reasoning_parts if depth else answer_parts).append(text[start:])
    return "\n".join(part.strip() for part in reasoning_parts if part.strip()), "".join(answer_parts).strip()
