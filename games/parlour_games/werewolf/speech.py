"""Speech generation for Werewolf's bots. Role claims may be false; stated reasons are true of the public record."""

from collections.abc import Iterator, Mapping
from random import Random

from parlour_games.bots.phrases import Phrases
from parlour_games.werewolf.claims import ClaimTracker
from parlour_games.werewolf.roles import GUARD, HUNTER, SEER, VILLAGER, WITCH
from parlour_games.werewolf.state import ABSTAIN, DEAD

LINES = {
    "peaceful night": (
        "Everyone woke up, which I'd put down to {cause}.",
        "A quiet night. That will be {cause} at work.",
        "No body this morning. We probably have {cause} to thank.",
    ),
    "two deaths": ("Two in one night, so the poison has been used.", "That was a costly night."),
    "last chance": (
        "We may not get another vote, so let's not split this one.",
        "One more mistake could lose us the game.",
        "Count the chairs: we have to get this one right.",
    ),
    "claim": ("I'm the {role}.", "Time to come out: I'm the {role}.", "Cards on the table: I am the {role}."),
    "counter-claim": (
        "No, I'm the {role}. {rival} is lying.",
        "{rival} is a fake. I am the real {role}.",
        "That's a bold lie from {rival}. I'm the {role}.",
        "Don't trust {rival}. I'm the {role}, and there is only one.",
    ),
    "claim under fire": ("Before you do that: I'm the {role}.", "You're forcing my hand. I'm the {role}."),
    "dying claim": ("I was the {role}.", "You should know that I was the {role}."),
    "repeat claim": ("Seer here, with a new result.", "I'm the Seer, and I have news.", "Your Seer is still here."),
    "found wolf": (
        "On night {night} I checked {who}, who is a wolf.",
        "I looked at {who} on night {night} and found a wolf.",
        "My night {night} check shows that {who} is a wolf.",
    ),
    "found good": (
        "On night {night} I checked {who}, who is good.",
        "I looked at {who} on night {night} and got a good result.",
        "My night {night} check shows that {who} is good.",
    ),
    "saved": ("My antidote went to {who}. I trust {who}.", "I saved {who} in the night, so I think {who} is good."),
    "warning": ("Exile me and I take someone with me.", "If I go, I won't go alone."),
    "plead": (
        "I'm a plain Villager, and you'd be wasting the day on me.",
        "I'm just a Villager. Look elsewhere.",
        "You have the wrong person. I'm a Villager.",
    ),
    "deny": ("I'm not a wolf.", "You're wrong about me.", "It isn't me, and someone is glad that you think it is."),
    "farewell": (
        "You've just lost one of your own.",
        "I was on your side. Look hard at who pushed for this.",
        "That was a mistake, but you can still win.",
    ),
    "dying": ("That was a short game.", "Well, they got me early.", "I never even got to vote."),
    "my check": ("I've told you what {who} is.", "I stand by what I said about {who}."),
    "my rival": ("I know my own card, so {who} has to be a wolf.", "Only a wolf would steal my role. {who} is lying."),
    "called me wolf": (
        "I know what I am, so {who} is a fake.",
        "No real Seer could have got that result on me. {who} is lying.",
    ),
    "unchallenged check": (
        "Nobody has challenged {seer} for the role. I take it that {who} is a wolf.",
        "We have one Seer claim, and I believe {seer}. That means {who} is a wolf.",
        "I trust {seer} until someone else claims, so {who} is our wolf.",
        "{seer} gave us a name, and I see no reason to ignore it.",
    ),
    "disputed check": (
        "Of the Seers, I believe {seer}. That means {who} is a wolf.",
        "I'm siding with {seer}, so {who} has to be a wolf.",
    ),
    "rival was killed": (
        "{rival} claimed {role} and then died in the night. That leaves {who} as the fake.",
        "The pack wouldn't kill its own {role}. With {rival} gone, {who} looks like the liar.",
    ),
    "weaker claim": (
        "{who} and {rival} can't both be the {role}. I think {who} is the fake.",
        "Two claims for one {role}, and I believe {rival}. So {who} is lying.",
        "Between our two {role} claims, {who} sounds fake to me.",
    ),
    "voted for innocent": (
        "{who} voted for {other} on day {day}. I think {other} {be} good, so that vote looks bad.",
        "On day {day} {who} went after {other}. That makes {who} suspicious to me.",
    ),
    "voted with suspect": (
        "{who} voted the same way as {other} on day {day}. I suspect them both.",
        "Look at day {day}: {who} and {other} cast the same vote. {who} worries me.",
    ),
    "spared suspect": (
        "{who} didn't join the vote on {other} on day {day}. A packmate wouldn't.",
        "When {other} went out, {who} was voting elsewhere. I suspect {who} for that.",
    ),
    "victim's suspect": (
        "{other} pointed at {who}, and was dead by morning. I find {who} suspicious.",
        "{other} wanted {who} out, then died in the night. That looks bad for {who}.",
    ),
    "switched vote": ("On day {day} {who} named {said}, then voted for {other}. I don't trust {who}.",),
    "cleared by fake": ("The only word for {who} came from {seer}. I don't trust {seer}, so {who} worries me.",),
    "pushing me": (
        "{who} is very keen to see me gone. That makes {who} suspicious to me.",
        "I know my own card, so I'm wary of {who} for pushing me.",
        "Why me, {who}? An easy vote is just what the pack wants.",
    ),
    "agree": (
        "I'm with {other} on this one. {who} looks suspicious.",
        "{other} may be on to something. I'm wary of {who} too.",
        "I'd rather not split the vote, so I'll follow {other}.",
        "I have no better name than the one {other} gave.",
        "I had the same feeling about {who} before {other} said it.",
        "{who} hasn't convinced me either.",
        "Unless something new comes up, I'll go along with {other}.",
    ),
    "by elimination": (
        "I feel better about the others, so {who} is my suspect.",
        "Going down the list, {who} is the one who worries me.",
        "I can't find a reason to trust {who}.",
        "Of those left, {who} fits best as a wolf.",
        "{who} has slipped through so far, and that makes me uneasy.",
        "Whichever way I count it, I come back to {who}.",
    ),
    "hunch": (
        "There's little to go on yet, but I'm uneasy about {who}.",
        "It's only a hunch: I suspect {who}.",
        "I have no hard evidence. For now {who} is my suspect.",
        "We have to start somewhere, and I'm wary of {who}.",
        "Call it instinct: {who} worries me.",
        "I'd like to put some pressure on {who} and see what comes of it.",
        "A guess is all I have, and mine is {who}.",
    ),
    "vouch by check": ("I believe {seer}, so {who} is good in my book.", "{who} is safe today, on {seer}'s word."),
    "vouch for claim": ("Nobody else claims {role}, so I trust {who}.", "I believe {who} about being the {role}."),
    "two seers": (
        "With two Seers at the table, at least one is lying.",
        "The Seers can wait a day: their next results will tell them apart.",
        "I can't yet tell {seer} and {rival} apart.",
    ),
    "ask for seer": ("If the Seer has anything, now is the time.", "I'd like to hear from the Seer."),
    "call": (
        "My vote goes to {who}.",
        "I'm voting for {who}.",
        "Let's exile {who}.",
        "I say we exile {who}.",
        "Vote {who} out with me.",
        "Today my vote is on {who}.",
    ),
    "dying call": ("Exile {who} next.", "When I'm gone, vote {who} out.", "Do me one favour and exile {who}."),
    "kill claimant": (
        "{who} claims to be the {role}. Kill {who}.",
        "We can't leave the {role} alive. Kill {who}.",
        "A living {role} is trouble for us. I'd kill {who}.",
    ),
    "kill accuser": (
        "{who} is on to us. Let's kill {who}.",
        "{who} wants one of us out. I'd kill {who} first.",
        "I didn't like that last speech. Kill {who}.",
    ),
    "kill trusted": (
        "We'll never get {who} exiled. Let's kill {who}.",
        "The village trusts {who}. I'd kill {who}.",
        "Leave them the suspects, and kill {who}.",
    ),
    "kill anyone": ("I'd kill {who} tonight.", "Let's kill {who}, and act shocked.", "My vote is for {who}."),
}


class SpeechGenerator(Phrases):
    """Generates the text of one bot's speech. `odds` are the wolf probabilities that the bot may express in public."""

    def __init__(self, tracker: ClaimTracker, odds: Mapping[str, float], rng: Random) -> None:
        super().__init__(LINES, tracker.speeches, rng)
        self.claim_tracker, self.board, self.odds = tracker, tracker.board, odds
        self.me = self.board.viewer

    def compose_opening(self) -> str:
        """Return a remark on the night if the bot is the day's first speaker, otherwise ""."""
        current_day = self.board.days[-1]
        if self.claim_tracker.vote_calls_today or current_day.votes:
            return ""
        if not current_day.dead:
            protectors = [f"the {role.name}" for role in (WITCH, GUARD) if role in self.board.cast]
            return self.say("peaceful night", cause=" or ".join(protectors)) if protectors else ""
        if len(current_day.dead) > 1:
            return self.say("two deaths")
        return self.say("last chance") if len(self.board.living) <= 5 else ""

    def compose_claim(self, role: str, saved_seat: str = "") -> str:
        rivals = [seat for seat in self.claim_tracker.get_claimants(role) if seat != self.me]
        if rivals:
            text = self.say("counter-claim", role=role, rival=rivals[-1])
        elif self.me in self.board.removed_seats:
            text = self.say("dying claim", role=role)
        else:
            text = self.say(
                "claim under fire" if self.me in self.claim_tracker.vote_calls_today.values() else "claim", role=role
            )
        if role == WITCH.name and saved_seat:
            return f"{text} {self.say('saved', who=saved_seat)}"
        if role == HUNTER.name and self.me not in self.board.removed_seats:
            return f"{text} {self.say('warning')}"
        return text

    def report_checks(self, results: Mapping[str, bool]) -> str:
        """Return a report of the Seer's `results` (one per night) that have not been announced yet."""
        reported = self.claim_tracker.checks[self.me]
        sentences = [
            self.say("found wolf" if is_wolf else "found good", night=night, who=target)
            for night, (target, is_wolf) in enumerate(results.items(), 1)
            if target not in reported
        ]
        return " ".join([self.say("repeat claim"), *sentences] if reported and sentences else sentences)

    def compose_defence(self, role: str) -> str:
        return self.say("plead" if role == VILLAGER.name and self.me not in self.claim_tracker.claims else "deny")

    def compose_reason(self, target: str) -> str:
        """Return a reason to suspect `target`, from the strongest tier that has a line not used recently."""
        if self.claim_tracker.checks[self.me].get(target):
            return self.say("my check", who=target)
        tiers = self.iter_claim_reasons(target), self.iter_vote_reasons(target), self.iter_fallback_reasons(target)
        return next(filter(None, (self.choose_unused(reasons, who=target) for reasons in tiers)), "")

    def iter_claim_reasons(self, target: str) -> Iterator[tuple[str, dict]]:
        tracker = self.claim_tracker
        role = tracker.claims.get(target)
        if self.me in tracker.get_rival_claimants(target):
            yield "my rival", {}
        elif target in tracker.get_reporting_seers(self.me, is_wolf=True):
            yield "called me wolf", {}
        elif tracker.claims.get(self.me) != SEER.name:
            for seer in tracker.get_reporting_seers(target, is_wolf=True):
                yield "disputed check" if tracker.get_rival_claimants(seer) else "unchallenged check", {"seer": seer}
            for rival in tracker.get_rival_claimants(target):
                killed = self.board.removed_seats.get(rival) == DEAD and rival not in self.board.days[0].dead
                yield "rival was killed" if killed else "weaker claim", {"rival": rival, "role": role}

    def iter_vote_reasons(self, target: str) -> Iterator[tuple[str, dict]]:
        for seer in self.claim_tracker.get_reporting_seers(target, is_wolf=False):
            if self.odds[seer] > 0.7 and seer in self.board.removed_seats:
                yield "cleared by fake", {"seer": seer}
        for day, next_day in zip(self.board.days, [*self.board.days[1:], None], strict=True):
            calls, ballots = self.claim_tracker.vote_calls[day.number], dict(day.votes[0].ballots) if day.votes else {}
            for other in next_day.dead if next_day else ():
                if calls.get(other) == target and other != self.me:
                    yield "victim's suspect", {"other": other}
            choice = ballots.get(target, ABSTAIN)
            if choice in (ABSTAIN, self.me):
                continue
            if self.odds[choice] < 0.2 and ballots.get(self.me) != choice:
                verb = "was" if choice in self.board.removed_seats else "is"
                yield "voted for innocent", {"other": choice, "day": day.number, "be": verb}
            if calls.get(target, choice) not in (choice, self.me):
                yield "switched vote", {"said": calls[target], "other": choice, "day": day.number}
            for other in ballots:
                if other == target or self.odds[other] < 0.65:
                    continue
                if ballots[other] == choice != ballots.get(self.me):
                    yield "voted with suspect", {"other": other, "day": day.number}
                elif other in day.exiled and choice != other == ballots.get(self.me):
                    yield "spared suspect", {"other": other, "day": day.number}

    def iter_fallback_reasons(self, target: str) -> Iterator[tuple[str, dict]]:
        calls = self.claim_tracker.vote_calls_today
        accusers = [seat for seat, called in calls.items() if called == target and seat != self.me]
        if calls.get(target) == self.me:
            yield "pushing me", {}
        elif accusers:
            yield "agree", {"other": min(accusers, key=self.odds.__getitem__)}
        else:
            yield "by elimination" if self.board.phase.round > 1 else "hunch", {}

    def compose_side_remark(self, target: str) -> str:
        """Return an optional remark on the Seer claims, or in support of a seat that the claims suggest is good."""
        seers = self.claim_tracker.get_claimants(SEER.name)
        lines = [] if seers or self.board.phase.round > 2 else self.list_unused("ask for seer")
        reporting_seers = self.claim_tracker.get_reporting_seers(target, is_wolf=True)
        is_neutral = not reporting_seers and {self.me, target}.isdisjoint(seers)
        if len(seers) == 2 and is_neutral and all(seer in self.board.living for seer in seers):
            lines += self.list_unused("two seers", seer=seers[0], rival=seers[1])
        for seat in self.board.living:
            if seat in (self.me, target) or self.odds[seat] > 0.2:
                continue
            for seer in self.claim_tracker.get_reporting_seers(seat, is_wolf=False):
                if seer != self.me and self.odds[seer] < 0.3:
                    lines += self.list_unused("vouch by check", who=seat, seer=seer)
            role = self.claim_tracker.claims.get(seat)
            if (
                role in self.claim_tracker.special_roles
                and role != SEER.name
                and not self.claim_tracker.get_rival_claimants(seat)
            ):
                lines += self.list_unused("vouch for claim", who=seat, role=role)
        return self.rng.choice(lines) if lines and self.rng.random() < 0.4 else ""
