"""Avalon's rules: proposals, votes, missions and the assassination."""

from collections.abc import Iterator

from parlour_games.avalon.events import Assassinated, CardPlayed, Led, MissionEnded, Proposed, TeamDrawn, WentUnvoted
from parlour_games.avalon.roles import (
    EVIL,
    GOOD,
    MERLIN,
    MORDRED,
    MORGANA,
    OBERON,
    PERCIVAL,
    get_assassin_role,
    get_roles,
)
from parlour_games.avalon.script import ASSASSINATION, DRAW, FAIL, HIT, LEAD, MISSION, PROPOSE, SPEAK, Script
from parlour_games.engine import (
    EVERYONE,
    Ask,
    Choice,
    Ended,
    Learned,
    Options,
    Phase,
    Play,
    Privacy,
    Step,
    Subset,
    Table,
    Voted,
    format_list,
)

Team = tuple[str, ...]

TEAM_SIZES = {5: (2, 3, 2, 3, 3), 6: (2, 3, 4, 3, 4), 7: (2, 3, 3, 4, 4)} | dict.fromkeys((8, 9, 10), (3, 4, 4, 5, 5))
BALLOT = Choice(("approve", "reject"))
CARDS = {GOOD: Choice(("success",)), EVIL: Choice(("success", "fail"))}
APPROVED, REJECTED = "approved", "rejected"
MAX_REVISIONS = 2
"""How often a leader may change a proposed team with `discussion=free`."""


def get_fails_needed(player_count: int, options: Options, mission_number: int) -> int:
    return 2 if mission_number == 4 and player_count >= 7 and options["two_fails_on_fourth"] else 1


def play_game(table: Table) -> Play[Ended]:
    """Play one game of Avalon and return its result."""
    table.deal()
    reveal_initial_knowledge(table)
    script = Script(table.given.get("script", ()))
    leaders = iter_leaders(table, script)
    results: list[bool] = []
    while results.count(True) < 3:
        mission_number = len(results) + 1
        table.emit(Phase(mission_number, f"Mission {mission_number}"), audience=EVERYONE)
        team = yield from agree_on_team(table, script, mission_number, leaders)
        if not team and table.options["fifth_proposal"] != "fail_mission":
            return table.result(EVIL, "five teams in a row were rejected")
        mission = yield from run_mission(table, script, mission_number, team)
        table.emit(mission, audience=EVERYONE)
        results.append(mission.succeeded)
        yield from table.probe(mission_number, table.seats)
        if results.count(False) == 3:
            return table.result(EVIL, "three missions failed")
    if table.holding(MERLIN) and (yield from run_assassination(table, script, len(results))):
        return table.result(EVIL, "Merlin was found")
    return table.result(GOOD, "three missions succeeded")


def reveal_initial_knowledge(table: Table) -> None:
    def reveal_seats(seat: str, others: list[str], description: str, side: str) -> None:
        if others:
            table.emit(Learned(seat, tuple(others), description, side), audience=(seat,))

    known_evil_seats = [seat for seat in table.get_seats_on_side(EVIL) if table.roles[seat] != OBERON]
    for seat in known_evil_seats:
        reveal_seats(seat, [other for other in known_evil_seats if other != seat], EVIL, EVIL)
    for seat in table.holding(MERLIN):
        reveal_seats(
            seat, [other for other in table.get_seats_on_side(EVIL) if table.roles[other] != MORDRED], EVIL, EVIL
        )
    for seat in table.holding(PERCIVAL):
        visible_roles = [role for role in (MERLIN, MORGANA) if table.holding(role)]
        side = visible_roles[0].side if len(visible_roles) == 1 else ""
        reveal_seats(seat, list(table.holding(*visible_roles)), " or ".join(role.name for role in visible_roles), side)


def iter_leaders(table: Table, script: Script) -> Iterator[str]:
    """Yield the leader of each proposal: the one that `script` names, or else the seat after the previous leader."""
    next_leader = table.choose_first_player()
    while True:
        leader = entry[1] if (entry := script.pop_entry(LEAD)) else next_leader
        next_leader = table.get_seats_from(leader)[1]
        yield leader


def agree_on_team(table: Table, script: Script, mission_number: int, leaders: Iterator[str]) -> Play[Team]:
    """Run up to five proposals. Return the accepted team, or an empty one if all five are rejected."""
    for attempt in range(1, 6):
        lead = Led(next(leaders), attempt)
        table.emit(lead, audience=EVERYONE)
        team = yield from run_scripted_proposal(table, script, mission_number, lead)
        is_unvoted = attempt == 5 and table.options["fifth_proposal"] == "auto_approve"
        team = team or (yield from run_proposal(table, mission_number, lead, is_unvoted))
        if is_unvoted:
            table.emit(WentUnvoted(), audience=EVERYONE)
            return team
        result = yield from run_vote(table, mission_number, team)
        script.check_vote(result, team)
        if result == APPROVED:
            return team
    return ()


def run_proposal(table: Table, mission_number: int, lead: Led, is_unvoted: bool) -> Play[Team]:
    """Ask the leader for a team and run its discussion. Return the team as it stands at the end."""
    discussion, seats = table.options["discussion"], table.get_seats_from(lead.leader)
    if discussion == "per_mission" and lead.attempt == 1:
        yield from run_discussion(table, table.seats, get_speech_question(mission_number, ()))
    if discussion == "free":
        yield from table.talk((lead.leader,), get_speech_question(mission_number, ()), BALLOT)
    team = yield from ask_for_team(table, mission_number, lead.leader)
    table.emit(Proposed(lead.leader, team), audience=EVERYONE)
    if is_unvoted or discussion not in ("per_proposal", "free"):
        return team
    speakers = (*seats[1:], lead.leader) if discussion == "free" else seats
    yield from run_discussion(table, speakers, get_speech_question(mission_number, team))
    for _ in range(MAX_REVISIONS if discussion == "free" else 0):
        advice = f" Name {format_list(team)} again to call the vote."
        revised_team = yield from ask_for_team(table, mission_number, lead.leader, advice)
        if revised_team == team:
            break
        team = revised_team
        table.emit(Proposed(lead.leader, team), audience=EVERYONE)
        yield from run_discussion(table, speakers, get_speech_question(mission_number, team))
    return team


def run_scripted_proposal(table: Table, script: Script, mission_number: int, lead: Led) -> Play[Team]:
    """Run the messages and proposals that `script` has before the next vote. Return the last team, if any."""
    leader = lead.leader
    team: Team = ()
    while entry := script.pop_entry(SPEAK, PROPOSE, DRAW):
        if entry[0] == SPEAK:
            yield from table.talk(entry[1:], get_speech_question(mission_number, team), BALLOT)
        elif entry[0] == DRAW:
            team = get_team_field(table, mission_number).parse_value(entry[1:])
            table.emit(TeamDrawn(leader, team), audience=EVERYONE)
        else:
            if entry[1] != leader:
                leader = entry[1]
                table.emit(Led(leader, lead.attempt), audience=EVERYONE)
            team = yield from ask_for_team(table, mission_number, leader)
            table.emit(Proposed(leader, team), audience=EVERYONE)
    return team


def run_scripted_speeches(table: Table, script: Script) -> Play[None]:
    while entry := script.pop_entry(SPEAK):
        yield from table.talk(entry[1:], "Speak to the table.", BALLOT)


def get_team_field(table: Table, mission_number: int) -> Subset:
    return Subset(table.seats, TEAM_SIZES[table.size][mission_number - 1])


def ask_for_team(table: Table, mission_number: int, leader: str, advice: str = "") -> Play[Team]:
    field = get_team_field(table, mission_number)
    question = f"Choose {field.size} players for mission {mission_number}.{advice}"
    return (yield from table.ask_seat(leader, "propose", question, field, "Choosing a team"))


def get_speech_question(mission_number: int, team: Team) -> str:
    subject = f"Should {format_list(team)} go?" if team else f"Who should go on mission {mission_number}?"
    return f"{subject} Speak to the table."


def run_discussion(table: Table, speakers: tuple[str, ...], question: str) -> Play[None]:
    yield from table.talk(speakers * table.options["discussion_rounds"], question, BALLOT)


def get_vote_result(ballots: list[str]) -> str:
    """Return `APPROVED` if a strict majority of `ballots` approve, and otherwise `REJECTED`."""
    return APPROVED if 2 * ballots.count("approve") > len(ballots) else REJECTED


def run_vote(table: Table, mission_number: int, team: Team) -> Play[str]:
    """Ask every seat to vote on `team`, and return the result."""
    question = f"Send {format_list(team)} on mission {mission_number}?"
    ballots = yield Step.of((Ask(seat, "vote", question, BALLOT) for seat in table.seats), "Voting on the team")
    result = get_vote_result(list(ballots.values()))
    table.emit(Voted(f"Team {', '.join(team)}", tuple(ballots.items()), result), audience=EVERYONE)
    return result


def run_mission(table: Table, script: Script, mission_number: int, team: Team) -> Play[MissionEnded]:
    """Collect the cards of `team`, unless `script` has the result, and return the result. An empty team fails."""
    if not team:
        return MissionEnded(mission_number, team, 0, False)
    yield from run_scripted_speeches(table, script)
    if entry := script.pop_entry(MISSION):
        succeeded = entry[1] != FAIL
        return MissionEnded(mission_number, team, 0 if succeeded else None, succeeded)
    asks = (
        Ask(seat, "card", f"Play your card for mission {mission_number}.", CARDS[table.roles[seat].side])
        for seat in team
    )
    cards = yield Step.of(asks, "The team is on its mission", Privacy.SEALED)
    for seat, card in cards.items():
        table.emit(CardPlayed(seat, card), audience=(seat,))
    fail_count = sum(card == "fail" for card in cards.values())
    succeeded = fail_count < get_fails_needed(table.size, table.options, mission_number)
    return MissionEnded(mission_number, team, fail_count, succeeded)


def run_assassination(table: Table, script: Script, mission_count: int) -> Play[bool]:
    """Return whether the assassination target is Merlin.

    `given["assassin"]` overrides the assassin's seat, for logs in which the players choose it. For logs that do not
    identify the assassin, `given["assassination_target"]` sets the target and no seat is asked.
    """
    evil_seats = table.get_seats_on_side(EVIL)
    default_assassin = table.holding(get_assassin_role(get_roles(table.size, table.options)))[0]
    assassin = Choice(evil_seats).parse_value(table.given.get("assassin", default_assassin))
    label = "Evil is looking for Merlin"
    table.emit(Phase(mission_count, "Assassination", night=True), audience=EVERYONE)
    yield from run_scripted_speeches(table, script)
    if entry := script.pop_entry(ASSASSINATION):
        hit = entry[1] == HIT
        table.emit(Assassinated(assassin, table.holding(MERLIN)[0] if hit else None, hit), audience=EVERYONE)
        return hit
    if "assassination_target" in table.given:
        target = Choice(table.seats).parse_value(table.given["assassination_target"])
        hit = table.roles[target] == MERLIN
        table.emit(Assassinated(None, target, hit), audience=EVERYONE)
        return hit
    if table.options["discussion"] != "none":
        yield from table.talk_privately(evil_seats, EVIL, "Who is Merlin? Only the evil players hear you.", label)
    target_field = Choice(tuple(seat for seat in table.seats if seat != assassin))
    moves = yield Step((Ask(assassin, "assassinate", "Name Merlin.", target_field),), label, Privacy.SECRET)
    hit = table.roles[moves[assassin]] == MERLIN
    table.emit(Assassinated(assassin, moves[assassin], hit), audience=EVERYONE)
    return hit
