"""`parlour show`: print the transcript of an ended match."""

from typing import Any

from django.core.management import CommandError, CommandParser
from django.db.models import Q, QuerySet
from django.utils import timezone

from parlour.core.base_command import ParlourCommand, escape_unprintable
from parlour.matches import repository
from parlour.matches.import_export import LOCAL_KEY_PREFIX, export_matches
from parlour.matches.models import Match
from parlour_games.engine import OMNISCIENT, PUBLIC, Answer, Record, Said, format_list
from parlour_games.engine.fields import match_option
from parlour_games.provenance import describe_provenance
from parlour_games.transcripts.log_lines import LogLine, get_seats_with_visible_reasoning, iterate_log_lines

VIEWERS = {"all": OMNISCIENT, "public": PUBLIC}


class Command(ParlourCommand):
    help = "Print the transcript of an ended match, by default the latest."
    result_keys = ("code", "game", "lines")

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("match", nargs="?", help="The match's code, URL or export id.")
        parser.add_argument("--collection", metavar="NAME", help="Look only in this collection.")
        view_help = "all: every secret. public: what a spectator saw. A seat's name: what that seat saw."
        parser.add_argument("--view", default="all", help=view_help)

    def run(self, **options: Any) -> dict[str, Any]:
        collection_name = options["collection"]
        matches = repository.get_collection(collection_name).matches.all() if collection_name else Match.objects.all()
        match = find_ended_match(matches, options["match"])
        (logged_game,) = export_matches(Match.objects.filter(pk=match.pk))
        record, dealt = logged_game.record, logged_game.record.dealt
        view = match_option(options["view"], (*record.seats, *VIEWERS))
        viewer = view if view in record.seats else VIEWERS[view]
        reasoning_seats = get_seats_with_visible_reasoning(record, viewer, sees_identities=True)
        return {
            "code": match.code,
            "game": match.game,
            "title": record.game.title,
            "started": match.created.isoformat(timespec="seconds"),
            "winner": match.winner or None,
            "credit": logged_game.credit,
            "provenance": match.provenance,
            "seats": [
                {"seat": seat, "player": player.name, "role": dealt[seat].role if seat in reasoning_seats else None}
                for seat, player in logged_game.players.items()
            ],
            "lines": [dump_log_line(record, line) for line in iterate_log_lines(record, viewer, reasoning_seats)],
        }

    def format_result(self, result: dict[str, Any]) -> str:
        lines = [f"{result['title']} {result['code']}, {result['started']}", *filter(None, [result["credit"]])]
        lines.append(f"Provenance: {describe_provenance(result['provenance'])}")
        for seat in result["seats"]:
            lines.append(f"  {seat['seat']}: {', '.join(filter(None, [seat['player'], seat['role']]))}")
        lines.append("")
        for line in result["lines"]:
            lines += [""] * (line["kind"] == "Phase") + format_log_line(line)
        return "\n".join(map(escape_unprintable, lines))


def find_ended_match(matches: QuerySet[Match], identifier: str | None) -> Match:
    """Return the match that `identifier` names, or the latest ended one if it is None. Raise `CommandError`."""
    if identifier is None:
        ended_matches = matches.exclude(state__in=Match.ACTIVE_STATES).exclude(masked_until__gt=timezone.now())
        if match := ended_matches.order_by("-id").first():
            return match
        raise CommandError("No match has ended yet. `parlour play avalon` plays one.")
    identifier = identifier.strip()
    code = identifier.partition("/matches/")[2] or identifier.removeprefix(LOCAL_KEY_PREFIX)
    code = code.partition("/")[0].partition("?")[0].lower()
    match = matches.filter(Q(code=code) | Q(source_key=identifier)).first() if identifier.isprintable() else None
    if match is None:
        raise CommandError(f"There is no match {identifier[:100]!r}. Give its code, its address, or its exported id.")
    if match.is_active or match.is_masked:
        raise CommandError(f"The match {match.code} is in progress or still anonymous.")
    return match


def dump_log_line(record: Record, line: LogLine) -> dict[str, Any]:
    event, entry = line.event, record.log[line.at - 1]
    return {
        "step": entry.step,
        "kind": line.kind,
        "speaker": event.seat if isinstance(event, Said) else None,
        "text": event.text(),
        "audience": list(entry.audience) if line.secret else None,
        "substitution": line.substitution_reason or None,
        "reasoning": [describe_reasoning(answer) for answer in line.private_answers],
    }


def describe_reasoning(answer: Answer) -> str:
    reply, belief = answer.reply, answer.reply.belief
    parts = [f"suspects {format_list(belief.suspects)}"] if belief and belief.suspects else []
    parts += [f"takes {seat} for {role}" for role, seat in ((belief and belief.roles) or {}).items()]
    parts += [f"intent: {reply.intent}"] if reply.intent else []
    parts += [f'thought: "{" ".join(reply.thought.split())}"'] if reply.thought else []
    return f"{answer.seat} {'; '.join(parts)}"


def format_log_line(line: dict[str, Any]) -> list[str]:
    text = f'{line["speaker"]}: "{line["text"]}"' if line["speaker"] else line["text"]
    notes = [] if line["audience"] is None else [f"seen by {format_list(line['audience'])}"]
    notes += filter(None, [line["substitution"]])
    return [text + "".join(f" [{note}]" for note in notes), *(f"    ({item})" for item in line["reasoning"])]
