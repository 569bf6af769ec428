"""Extract links, code blocks and commands from the manual."""

import re
from functools import cache
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = sorted(str(path.relative_to(ROOT)) for pattern in ("*.md", "docs/**/*.md") for path in ROOT.glob(pattern))
# An inline code span is a command if it is a known program with arguments, or any program with an option.
COMMAND_PATTERN = re.compile(
    r"([A-Z_]+=\S+ )*((parlour|python3?|pip|pytest|make|docker|curl|torchrun|git) |[a-z.~/][\w./-]* (.* )?--?[a-z])"
)


@cache
def parse_tokens(page):
    blocks = MarkdownIt().enable("table").parse((ROOT / page).read_text())
    return [token for block in blocks for token in (block, *(block.children or ()))]


def list_links(page):
    targets = (token.attrGet("href") or token.attrGet("src") for token in parse_tokens(page))
    return [target for target in targets if target and not target.startswith("https://")]


def list_anchors(page):
    """Return the heading anchors of `page`, as GitHub generates them."""
    tokens = parse_tokens(page)
    headings = [tokens[index + 1].content for index, token in enumerate(tokens) if token.type == "heading_open"]
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def list_code_blocks(page, language=None):
    return [
        token
        for token in parse_tokens(page)
        if token.type in ("fence", "code_block") and language in (None, token.info)
    ]


def list_code_spans(page):
    return [token.content for token in parse_tokens(page) if token.type == "code_inline"]


def iterate_command_lines(page):
    """Yield the shell block lines and inline commands of `page`, in order."""
    for token in parse_tokens(page):
        if token.type == "fence" and token.info == "sh":
            yield from filter(None, re.sub(r"\\\n *| +# .*", "", token.content).splitlines())
        elif token.type == "code_inline" and COMMAND_PATTERN.match(token.content):
            yield token.content


def iterate_runnable_commands(page):
    """Yield the commands of `page`, except mentions such as `parlour import` that are given in full elsewhere."""
    all_lines = [line for other in PAGES for line in iterate_command_lines(other)]
    for line in dict.fromkeys(iterate_command_lines(page)):
        is_mention = (
            line in list_code_spans(page) and "--" not in line and any(f"{line} " in other for other in all_lines)
        )
        if not is_mention:
            yield line
