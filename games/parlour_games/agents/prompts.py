"""Prompt rendering: converts one seat's view to chat messages, and truncates the transcript to fit the context."""

from collections.abc import Callable, Iterator, Sequence, Set
from functools import lru_cache
from itertools import takewhile
from typing import Any, NamedTuple

from parlour_games.agents.backend import Messages
from parlour_games.agents.reply_schema import ReplySchema
from parlour_games.agents.spec import AgentSpec
from parlour_games.agents.summary import Summary
from parlour_games.agents.templates import MatchPlaceholders, get_prompt_template
from parlour_games.engine import (
    Belief,
    Dealt,
    Event,
    Game,
    Learned,
    Phase,
    Removed,
    Request,
    Revealed,
    Said,
    Subset,
    View,
    Voted,
    format_list,
    quote,
)
from parlour_games.engine.steps import PROBE
from parlour_games.engine.transcript import Transcript
from parlour_games.errors import PromptTooLongError

TRUNCATION_NOTICE = "[GAME] Some of the oldest lines are left out.\n"


class RenderedPrompt(NamedTuple):
    messages: Messages
    template: str
    dropped_lines: int


class PromptTranscript(Transcript):
    """One seat's transcript with the match's placeholder values, shared by all of that seat's prompts."""

    def __init__(self, view: View) -> None:
        super().__init__(view)
        self.match_placeholders = get_match_placeholders(view.game, view.seats, tuple(view.options.items()))


def render_prompt(
    spec: AgentSpec,
    request: Request,
    reply_schema: ReplySchema,
    token_budget: int,
    count_tokens: Callable[[Messages], int],
    max_prompt_tokens: int = 0,
) -> RenderedPrompt:
    """Render the prompt for `request`. See `truncate_to_budget` for the last three parameters."""
    style = spec.get_style(request.ask.kind)
    template_name = "digest-probe" if style == "digest" and request.ask.kind == PROBE else style
    template = get_prompt_template(
        template_name, tuple(spec.templates.items()), request.view.get_projection(PromptTranscript).match_placeholders
    )
    values = build_placeholder_values(spec, request, reply_schema, template.placeholder_names)
    events = request.view.events
    speech_indices = find_latest_speech_indices(events) if "talk" in template.placeholder_names else []

    def build_messages(transcript: str, dropped: Set[int]) -> Messages:
        values["transcript"] = transcript
        if "talk" in template.placeholder_names:
            kept_lines = [events[index].line for index in speech_indices if index not in dropped]
            values["talk"] = ("" if len(kept_lines) == len(speech_indices) else TRUNCATION_NOTICE) + "".join(kept_lines)
        if "summary" in template.placeholder_names:
            lines = enumerate(request.view.get_projection(Summary).lines)
            kept_lines = [line for index, line in lines if index not in dropped]
            values["summary"] = (TRUNCATION_NOTICE if dropped else "") + "".join(kept_lines)
        return template.substitute_values(values)

    messages, dropped = truncate_to_budget(request.view, build_messages, token_budget, count_tokens, max_prompt_tokens)
    shows_all_events = not template.placeholder_names.isdisjoint(("transcript", "summary"))
    dropped_count = len(dropped if shows_all_events else dropped & set(speech_indices))
    return RenderedPrompt(messages, template.name, dropped_count)


def preview_prompt(spec: AgentSpec, request: Request) -> RenderedPrompt:
    """Render the prompt without truncation. No model or tokenizer is needed."""
    return render_prompt(spec, request, ReplySchema(spec, request), 0, lambda messages: 0)


def truncate_to_budget(
    view: View | None,
    build_messages: Callable[[str, Set[int]], Messages],
    token_budget: int,
    count_tokens: Callable[[Messages], int],
    max_prompt_tokens: int = 0,
) -> tuple[Messages, Set[int]]:
    """Return the messages with the longest transcript that fits `token_budget`, and the dropped events' indices.

    `build_messages` takes a transcript and the dropped indices. If no transcript fits, the shortest messages are
    returned, or `PromptTooLongError` is raised if they exceed `max_prompt_tokens`.
    """
    dropped: Set[int] = frozenset()
    messages = build_messages(view.get_projection(PromptTranscript).text if view else "", dropped)
    if count_tokens(messages) <= token_budget:
        return messages, dropped
    for transcript, dropped in iter_truncated_transcripts(view, token_budget) if view else ():
        messages = build_messages(transcript, dropped)
        if count_tokens(messages) <= token_budget:
            return messages, dropped
    if count_tokens(messages) <= max_prompt_tokens:
        return messages, dropped
    raise PromptTooLongError(
        f"The fully truncated prompt has {count_tokens(messages):,} tokens, and there is room for "
        f'{max(token_budget, 0):,}. Raise context, lower max_tokens, or set style to "digest".'
    )


def iter_truncated_transcripts(view: View, token_budget: int) -> Iterator[tuple[str, Set[int]]]:
    """Yield successively shorter transcripts, each with its dropped event indices.

    The board's digest is appended once any event other than a speech is dropped.
    """
    events = view.events
    # `block_size` is in characters, so a block is about a quarter of the token budget.
    for dropped in iter_dropped_event_sets(events, view.viewer, block_size=token_budget):
        kept_text = "".join([event.line for index, event in enumerate(events) if index not in dropped])
        dropped_only_speech = all(isinstance(events[index], Said) for index in dropped)
        summary = "" if dropped_only_speech else view.get_projection(view.game.board).digest()
        yield f"{TRUNCATION_NOTICE}{kept_text}{summary}", dropped


def iter_dropped_event_sets(events: Sequence[Event], seat: str, block_size: int) -> Iterator[set[int]]:
    """Yield growing sets of event indices to drop: speeches, then non-essential events, each oldest first.

    Blocks of `block_size` characters are counted from the start of the game, so the truncation point is stable while
    the transcript grows.
    """
    speech_indices = [index for index, event in enumerate(events) if isinstance(event, Said)]
    minor_event_indices = [
        index
        for index, event in enumerate(events)
        if not isinstance(event, Said) and not is_essential_event(event, seat)
    ]
    dropped: set[int] = set()
    for indices in speech_indices, minor_event_indices:
        character_count = 0
        for index in indices:
            dropped.add(index)
            character_count += len(events[index].line)
            if character_count >= block_size or index == indices[-1]:
                yield dropped
                character_count = 0


def is_essential_event(event: Event, seat: str) -> bool:
    """Return whether `event` is exempt from truncation: it concerns `seat`, discloses a secret or is a key event."""
    is_own_event = getattr(event, "seat", None) == seat
    return (
        is_own_event
        or event.discloses
        or event.tone == "key"
        or isinstance(event, Dealt | Learned | Removed | Revealed)
    )


@lru_cache(maxsize=256)
def get_match_placeholders(
    game: Game, seats: tuple[str, ...], options: tuple[tuple[str, Any], ...]
) -> MatchPlaceholders:
    return MatchPlaceholders(game.title, game.rules_text(len(seats), dict(options)), format_list(seats))


def build_placeholder_values(
    spec: AgentSpec, request: Request, reply_schema: ReplySchema, placeholder_names: frozenset[str]
) -> dict[str, str]:
    """Return the per-request placeholder values. Expensive ones are computed only if in `placeholder_names`."""
    view, ask = request.view, request.ask
    belief = request.belief if request.belief and spec.belief and ask.kind != PROBE else None
    values = {
        "seat": ask.seat,
        "memory": format_memory(request.memory) if request.memory else "",
        "belief": format_belief(belief) if belief else "",
        "question": ask.question,
        "format": reply_schema.describe_values(),
    }
    if "briefing" in placeholder_names:
        values["briefing"] = format_briefing(view.events)
    if "digest" in placeholder_names:
        values["digest"] = view.get_projection(view.game.board).digest()
    if "count" in placeholder_names:
        values["count"] = str(ask.field.size if isinstance(ask.field, Subset) else 1)
    return values


def format_belief(belief: Belief) -> str:
    lines = [f"You last suspected {format_list(belief.suspects)}.\n"] if belief.suspects else []
    return "".join(lines + [f"You last took {seat} for {role}.\n" for role, seat in (belief.roles or {}).items()])


def format_briefing(events: Sequence[Event]) -> str:
    """Return the seat's private information since its latest `Dealt` event: a multi-round game deals again."""
    lines: list[str] = []
    for event in events:
        if isinstance(event, Dealt):
            lines.clear()
        if isinstance(event, Dealt | Learned):
            lines.append(f"{event.text()}\n")
    return "".join(lines)


def find_latest_speech_indices(events: Sequence[Event]) -> list[int]:
    """Return the indices of the speeches since the last `Phase` or `Voted` event."""
    latest = takewhile(lambda index: not isinstance(events[index], Phase | Voted), reversed(range(len(events))))
    return sorted(index for index in latest if isinstance(events[index], Said))


def format_memory(memory: str) -> str:
    # The notes are model output and may repeat other players' text, so they are quoted like speech.
    lines = "".join(f"{quote(line)}\n" for line in memory.splitlines() if line.strip())
    return f"Your notes from earlier games:\n{lines}" if lines else ""
