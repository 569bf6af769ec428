"""One recorded game of each kind, so that a change to the rules shows as a diff.

The test plays the recorded moves again, so a change to the bots alters nothing. To record the strong bots afresh:

    python -m tests.games.test_playthroughs [GAME...]
"""

import json
import re
import sys
from pathlib import Path

from parlour_games.bots import BotPolicy
from parlour_games.engine import OMNISCIENT, PUBLIC, Answer, Match, Privacy, Reply
from parlour_games.testing.cases import play_to_end
from parlour_games.testing.noninterference import MatchTrace
from tests.games.cases import TESTED_GAMES, every_game

PLAYTHROUGH_DIRECTORY = Path(__file__).with_name("playthroughs")
SEED = "playthrough"
MOVE_PATTERN = re.compile(r"^ *(\d+) > (\w+) \((\w+)\) (.*)$", re.MULTILINE)


def render_playthrough(match):
    """Return the rules text, then each step's moves and resulting events. Private events include their audience."""
    trace = MatchTrace.from_match(match)
    lines = [match.game.rules_text(len(match.seats), match.setup.options), ""]
    for number, (step, entries) in enumerate(zip(trace.steps, trace.get_received_entries(OMNISCIENT), strict=True)):
        for event, audience, _ in entries:
            audience_prefix = "" if PUBLIC in audience else f"(to {', '.join(audience) or 'nobody'}) "
            lines.append(f"{audience_prefix}{event.line.removeprefix('[GAME] ').rstrip()}")
        if step:
            if step.privacy is not Privacy.OPEN or len(step.asks) > 1:
                lines.append(f"{number:8} {step.privacy.value}: {step.label or 'beliefs'}")
            for ask in step.asks:
                move = json.dumps(trace.replies[number][ask.seat].move, ensure_ascii=False)
                lines.append(f"{number:8} > {ask.seat} ({ask.kind}) {move}")
    return "\n".join(lines) + "\n"


@every_game
def test_recorded_moves_reproduce_playthrough(game):
    path, command = PLAYTHROUGH_DIRECTORY / f"{game.name}.txt", f"python -m tests.games.test_playthroughs {game.name}"
    assert path.exists(), f"Record a playthrough: {command}"
    recorded = path.read_text(encoding="utf-8")
    answers = [
        Answer(int(step), seat, kind, Reply(json.loads(move)))
        for step, seat, kind, move in MOVE_PATTERN.findall(recorded)
    ]
    match = Match(game.setup(seed=SEED)).replay(answers)
    match.skip_optional_steps()
    assert match.ended
    assert render_playthrough(match) == recorded, f"If the rules were meant to change, record it again: {command}"


if __name__ == "__main__":
    games = {game.name: game for game in TESTED_GAMES}
    for name in sys.argv[1:] or games:
        text = render_playthrough(play_to_end(games[name].setup(seed=SEED), BotPolicy()))
        (PLAYTHROUGH_DIRECTORY / f"{name}.txt").write_text(text, encoding="utf-8")
