"""Helpers that write bot games in third-party log formats and read them back."""

import json
from io import StringIO
from pathlib import Path

import pytest
from django.core.management import call_command

from parlour_games.avalon import AVALON
from parlour_games.avalon.events import Assassinated, CardPlayed, MissionEnded, Proposed
from parlour_games.batch import play
from parlour_games.bots import BotPolicy
from parlour_games.engine import Match, Phase, Said, Voted
from parlour_games.logs import ImportFailure, LoggedGame, read_logs

SHARED_DATA_DIRECTORY = Path(__file__).resolve().parents[2].parent / "shared" / "data"
needs_real_logs = pytest.mark.skipif(not SHARED_DATA_DIRECTORY.is_dir(), reason="../shared/data is absent")
MULTI_ROUND_OPTIONS = {"fifth_proposal": "auto_approve", "two_fails_on_fourth": False, "discussion": "per_mission"}


def play_bot_game(seed, players=5, level="naive", **options):
    return play(Match(AVALON.setup(players, seed, options)), BotPolicy(level))


def write_json(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(data, indent=1))
    return path


def read_games_and_failures(*paths):
    items = list(read_logs(paths))
    return [item for item in items if isinstance(item, LoggedGame)], [
        item for item in items if isinstance(item, ImportFailure)
    ]


def corrupt_value(value, rng):
    """Replace or remove one value, at any depth."""
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if isinstance(value[key], dict | list) and value[key] and rng.random() < 0.85:
        corrupt_value(value[key], rng)
    elif rng.random() < 0.2:
        del value[key]
    else:
        value[key] = rng.choice([None, -1, 10**18, 0.5, True, "", "Bob", "\0", [], [[]], {}, ["Bob"]])


def run_command(*arguments, text=False):
    """Run a command, and return its JSON or its text."""
    stdout = StringIO()
    call_command(*map(str, arguments), *([] if text else ["--json"]), stdout=stdout)
    return stdout.getvalue() if text else json.loads(stdout.getvalue())


def format_role_name(role):
    return {"Servant": "good", "Minion": "evil"}.get(role, role.lower())


def build_multi_round_log(match):
    missions, private_messages, assassination = [], [], None
    for event, _, _ in match.log:
        match event:
            case Phase(night=False):
                missions.append(mission := {"discussion": [], "proposals": [], "quest_actions": []})
            case Said():
                message = {"player": event.seat, "content": event.words, "thinking_time": 1.5}
                (private_messages if event.channel else mission["discussion"]).append(message)
            case Proposed():
                proposal = {"leader": event.leader, "team_members": list(event.team), "reasoning": "A secret plan."}
                mission["proposals"].append(proposal | {"votes": [], "vote_result": "approved"})
            case Voted():
                votes = [{"player": seat, "vote": vote, "comment": "A secret reason."} for seat, vote in event.ballots]
                mission["proposals"][-1] |= {"votes": votes, "vote_result": event.result}
            case CardPlayed():
                mission["quest_actions"].append({"player": event.seat, "action": event.card})
            case MissionEnded():
                mission |= {"fail_count": event.fails, "mission_result": "success" if event.succeeded else "fail"}
            case Assassinated():
                assassination = {"assassin": event.assassin, "guess": event.target, "correct": event.hit}
    return {
        "game_id": f"avalon_20260102_0304{int(match.setup.seed) % 60:02}",
        "config": {
            "model": "some-model",
            "reasoning_effort": "low",
            "num_messages_per_player": match.setup.options["discussion_rounds"],
        },
        "players": [
            {"name": seat, "role": format_role_name(card.role), "is_good": card.side == "good"}
            for seat, card in match.dealt.items()
        ],
        "missions": missions,
        "assassin_phase": assassination and assassination | {"evil_discussion": private_messages},
        "winner": match.ended.winner,
    }


def build_online_log(match):
    log, names = build_multi_round_log(match), {"Servant": "LOYAL FOLLOWER", "Minion": "EVIL MINION"}
    assassination = log["assassin_phase"] or {}
    missions = [
        {
            "state": mission.get("mission_result", "pending").upper(),
            "numFails": mission.get("fail_count"),
            "team": [card["player"] for card in mission["quest_actions"]],
            "proposals": [
                {
                    "proposer": proposal["leader"],
                    "team": proposal["team_members"],
                    "state": proposal["vote_result"].upper(),
                    "votes": [vote["player"] for vote in proposal["votes"] if vote["vote"] == "approve"],
                }
                for proposal in mission["proposals"]
            ],
        }
        for mission in log["missions"]
    ]
    return {
        "players": [{"name": seat} for seat in match.seats],
        "missions": missions + [{"state": "PENDING", "proposals": []}] * (5 - len(missions)),
        "timeCreated": {"_seconds": 1_600_000_000 + int(match.setup.seed)},
        "outcome": {
            "state": f"{match.ended.winner.upper()}_WIN",
            "assassinated": assassination.get("guess"),
            "roles": [
                {
                    "name": seat,
                    "role": names.get(card.role, card.role.upper()),
                    "assassin": seat == assassination.get("assassin"),
                }
                for seat, card in reversed(match.dealt.items())
            ],
            "votes": [
                {card["player"]: card["action"] == "success" for card in mission["quest_actions"]}
                for mission in log["missions"]
                if mission["quest_actions"]
            ],
        },
    }


def write_tournament(directory, games=3, about=lambda seat: "Quietly SUBTLE, and subtle again."):
    """Write a tournament with its reflections, and return its games."""
    logs = [build_multi_round_log(play_bot_game(seed, **MULTI_ROUND_OPTIONS)) for seed in range(games)]
    seats = [player["name"] for player in logs[0]["players"]]
    memories = {
        seat: {
            "reflections": [
                {
                    "game_number": number,
                    "player_name": seat,
                    "role_played": log["players"][index]["role"],
                    "self_assessment": f"{seat} on game {number}.",
                    "player_observations": {other: about(other) for other in seats if other != seat},
                }
                for number, log in enumerate(logs, 1)
            ]
        }
        for index, seat in enumerate(seats)
    }
    write_json(directory / "all_games.json", {"session_id": "cup", "games": logs})
    write_json(directory / "player_memories.json", {"session_id": "cup", "player_memories": memories})
    return logs
