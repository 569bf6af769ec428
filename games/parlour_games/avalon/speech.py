"""Speech generation for Avalon's bots. Stated reasons are true of the public record and use no private information."""

from collections.abc import Mapping, Sequence
from random import Random
from typing import NamedTuple

from parlour_games.avalon.board import AvalonBoard
from parlour_games.avalon.events import MissionEnded
from parlour_games.bots.phrases import Phrases
from parlour_games.engine import Said, format_list

LINES = {
    "open for": (
        "We know nothing yet, so let's send them and see.",
        "Someone has to go first. I'll approve.",
        "No reason to object this early.",
        "One mission will tell us more than an hour of talk.",
        "It's a guess either way. Let's get some cards on the table.",
        "Fine by me. I'll be watching how the votes fall.",
        "Everyone looks innocent before the first mission. Off you go.",
        "I've nothing to go on, so yes.",
        "Yes for now. Ask me again when I've seen the cards.",
        "It's as fair a start as any.",
    ),
    "open aboard": (
        "I'm on it, so I can answer for one card at least.",
        "Glad to go. You'll get a success from me.",
        "Thanks for the seat. I won't let you down.",
        "I'll happily go first.",
    ),
    "own": (
        "I picked {team}, and I stand by it.",
        "My team is {team}.",
        "I'm going with {team} for this one.",
        "It's {team} this time.",
        "After some thought: {team}.",
        "Give me {team}, and judge me by the result.",
    ),
    "for": (
        "I can live with this team.",
        "This one has my support.",
        "I'll approve.",
        "Off they go, then.",
        "I don't see a better team.",
        "That's a yes from me.",
        "Let's try it.",
        "Count me in favour.",
        "Worth sending.",
    ),
    "grudging": (
        "It's not the team I'd pick, but we're running out of proposals. Yes.",
        "I don't love it. Still, the next leader could do worse, so I'll approve.",
        "Against my better judgement, yes.",
        "I'll go along with it, with one eye open.",
    ),
    "against": (
        "I'm voting no.",
        "Not this team.",
        "I can't approve this.",
        "We can do better.",
        "I'll reject this one.",
        "That's a no from me.",
        "Let's hear from the next leader.",
        "Sorry, no.",
        "I'd sooner wait for another proposal.",
    ),
    "last chance": (
        "It's the fifth proposal. We have to approve.",
        "Reject this and we lose. Approve.",
        "No more refusals left. Yes.",
        "Like it or not, this team goes.",
        "A no would hand them the game, so yes.",
        "We've talked ourselves into a corner. I approve.",
    ),
    "suspect": (
        "I don't trust {who}.",
        "{who} looks suspicious to me.",
        "I think {who} is evil.",
        "I'm wary of {who}.",
        "I have my doubts about {who}.",
        "I'd keep {who} off the team.",
        "{who} worries me.",
        "My top suspect is {who}.",
    ),
    "trust": (
        "I trust {who}.",
        "{who} looks clean to me.",
        "I think {who} is good.",
        "{who} seems safe so far.",
        "I'm comfortable with {who}.",
        "I'd vouch for {who}.",
        "{who} strikes me as loyal.",
        "I have some faith in {who}.",
    ),
    "failed often": (
        "{who} went on missions {numbers}, and each drew a fail.",
        "Fails on missions {numbers}, and one face on all of them.",
        "Look at what missions {numbers} have in common.",
    ),
    "failed with me": (
        "I played success on mission {number}, and somebody beside me did not.",
        "It wasn't me who played a fail on mission {number}.",
        "I was there on mission {number}, and I know my own card.",
    ),
    "failed": (
        "Remember who went on mission {number}.",
        "{who} went on mission {number}, and we all saw the cards.",
        "That fail on mission {number} came from somewhere.",
    ),
    "led a failure": ("{who} chose the team for mission {number}.", "We know whose idea mission {number} was."),
    "backed a failure": (
        "{who} approved mission {number} without being on it.",
        "Look back at who waved mission {number} through.",
    ),
    "passed": (
        "{who} went on mission {number}, and it came back with no fails.",
        "Mission {number} counts for something.",
        "No trouble on mission {number}.",
    ),
    "opposed a failure": ("{who} said no to mission {number}, and was right.", "Look who saw mission {number} coming."),
    "untouched": ("{who} has been nowhere near a fail.", "No fail card points at {who}."),
    "same team": ("This very team passed mission {number}.", "It worked on mission {number}; why change it?"),
    "left out": ("The one player I'm sure of is me, and I'm not on it.", "I notice there's no seat for me."),
    "answer": (
        "You've got me wrong, {who}.",
        "I heard that, {who}. Watch what I do.",
        "Point at me all you like, {who}.",
        "That's a wrong turn, {who}.",
    ),
    "brink": ("One more failure and it's over.", "We can't afford a mistake now.", "Get this wrong and they win."),
    "nearly": ("One more success is all we need.", "We're one mission from home.", "Let's finish this."),
    "no read": (
        "I have no strong read yet.",
        "I'd like a seat on this one.",
        "I'm keeping an open mind.",
        "Let's see what the leader brings us.",
        "Too early for me to point fingers.",
    ),
    "merlin": (
        "My guess for Merlin is {who}.",
        "I'd name {who}.",
        "{who} kept voting as if they could see us.",
        "It has to be {who}, surely.",
        "{who} was right a little too often.",
    ),
}

Remark = tuple[str, dict]


class MissionRecord(NamedTuple):
    """A finished mission, with the leader who proposed its team and the ballots that approved it."""

    mission: MissionEnded
    leader: str
    ballots: Mapping[str, str]


class SpeechGenerator(Phrases):
    """Generates the text of one bot's speech."""

    def __init__(
        self, board: AvalonBoard, mission_records: Sequence[MissionRecord], speeches: Sequence[Said], rng: Random
    ) -> None:
        # Use 12 speeches, twice the default window, so that a line is not repeated at every proposal.
        super().__init__(LINES, [" ".join(speech.words for speech in speeches[-12:])], rng)
        self.board, self.mission_records, self.me = board, mission_records, board.viewer
        self.failed_mission_seats = {
            seat for mission in board.missions if mission.has_fail_card for seat in mission.team
        }

    def compose_speech(self, odds: Mapping[str, float], approve: bool, accusers: Sequence[str]) -> str:
        """Return a speech consistent with `odds`, about the proposed team or, if there is none, about the players."""
        board, rng = self.board, self.rng
        if board.attempt == 5 and approve:
            return self.say("last chance")
        prior = board.hidden_count / (len(board.seats) - 1)
        other_seats = [seat for seat in board.seats if seat != self.me]
        rng.shuffle(other_seats)
        suspects = sorted((seat for seat in other_seats if odds[seat] > prior + 0.08), key=lambda seat: -odds[seat])
        trusted = [seat for seat in other_seats if odds[seat] < prior - 0.08 and seat in (board.team or other_seats)]
        suspects_on_team = [seat for seat in suspects if seat in board.team]
        if approve and not board.missions:
            assessments = []
        elif not approve:
            assessments = (
                [self.compose_accusation(suspects_on_team[0])]
                if suspects_on_team
                else [self.choose_unused([("left out", {})] * (self.me not in board.team))]
            )
        else:
            assessments = [self.compose_endorsement(seat) for seat in trusted[:1]]
            assessments += [
                self.compose_accusation(seat)
                for seat in suspects[:1]
                if seat not in suspects_on_team and seat in self.failed_mission_seats
            ]
            assessments += [self.choose_unused(self.list_side_remarks())]
        reply = self.say("answer", who=rng.choice(accusers)) if accusers and rng.random() < 0.3 else ""
        parts = [
            reply,
            rng.choice([assessment for assessment in assessments if assessment] or [""]),
            self.state_position(approve, bool(suspects_on_team)),
        ]
        return " ".join(filter(None, parts)) or self.say("no read")

    def state_position(self, approve: bool, has_suspect_on_team: bool) -> str:
        board = self.board
        if not board.team:
            return ""
        if not approve:
            return self.say("against")
        if board.leader == self.me:
            return self.say(
                "own", team=format_list([*(seat for seat in board.team if seat != self.me), "me"][: len(board.team)])
            )
        if not board.missions:
            return self.say("open aboard" if self.me in board.team else "open for")
        return self.say("grudging" if has_suspect_on_team and board.attempt > 2 else "for")

    def list_side_remarks(self) -> list[Remark]:
        missions = self.board.missions
        success_count = sum(mission.succeeded for mission in missions)
        remarks: list[Remark] = [
            ("same team", {"number": mission.number})
            for mission in missions
            if mission.team == self.board.team and not mission.has_fail_card
        ]
        if len(missions) - success_count == 2:
            return [*remarks, ("brink", {})]
        return [*remarks, ("nearly", {})] if success_count == 2 else remarks

    def compose_accusation(self, target: str) -> str:
        failures = [record for record in self.mission_records if record.mission.has_fail_card]
        mission_numbers = [str(record.mission.number) for record in failures if target in record.mission.team]
        reasons: list[Remark] = []
        for mission, leader, ballots in failures:
            if target in mission.team:
                reasons.append(("failed with me" if self.me in mission.team else "failed", {"number": mission.number}))
            elif ballots.get(target) == "approve" != ballots.get(self.me):
                reasons.append(("backed a failure", {"number": mission.number}))
            if target == leader:
                reasons.append(("led a failure", {"number": mission.number}))
        if len(mission_numbers) > 1:
            reasons += [("failed often", {"numbers": format_list(mission_numbers)})] * 3
        return f"{self.choose_unused(reasons, who=target)} {self.say('suspect', who=target)}".strip()

    def compose_endorsement(self, target: str) -> str:
        reasons: list[Remark] = []
        for mission, _, ballots in self.mission_records:
            if target in mission.team and not mission.has_fail_card:
                reasons.append(("passed", {"number": mission.number}))
            elif mission.has_fail_card and ballots.get(target) == "reject":
                reasons.append(("opposed a failure", {"number": mission.number}))
        if self.failed_mission_seats and target not in self.failed_mission_seats:
            reasons.append(("untouched", {}))
        return f"{self.choose_unused(reasons, who=target)} {self.say('trust', who=target)}".strip()
