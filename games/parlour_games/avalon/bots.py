"""Avalon's rule-based bots: blind, naive and strong."""

from collections.abc import Mapping
from itertools import combinations
from math import comb
from random import Random

import numpy as np

from parlour_games.avalon.board import AvalonBoard
from parlour_games.avalon.events import MissionEnded, Proposed
from parlour_games.avalon.roles import EVIL, MERLIN
from parlour_games.avalon.speech import MissionRecord, SpeechGenerator
from parlour_games.bots import Bot, Reasoner
from parlour_games.bots.bot import ranked
from parlour_games.bots.deals import Vector, build_membership_matrix
from parlour_games.engine import Ask, Event, Reply, Said, View, Voted

Team = tuple[str, ...]
SAFETY_THRESHOLDS = (0.55, 0.45, 0.3, 0.1)
"""Minimum team safety for a strong bot to approve, per attempt, as a fraction of the safest possible team's."""


class BlindBot(Bot):
    """Proposes random teams, approves every team and plays fail whenever it can. Fail cards are the only evidence in
    its games, which makes them the simplest role inference task."""

    def on_vote(self, ask: Ask, rng: Random) -> str:
        return "approve"

    def on_card(self, ask: Ask, rng: Random) -> str:
        return "fail"


class NaiveBot(Reasoner):
    """Suspects all members of a failed mission equally, believes every speech, and votes for its side openly."""

    board: AvalonBoard

    def __init__(self, view: View) -> None:
        super().__init__(view)
        self.mission_records: list[MissionRecord] = []
        self.speeches: list[Said] = []

    def see(self, event: Event) -> None:
        if isinstance(event, MissionEnded):
            self.mission_records.append(
                MissionRecord(event, self.board.leader, dict(self.board.vote.ballots) if self.board.vote else {})
            )
            self.observe_mission(event)
        elif isinstance(event, Said):
            self.speeches.append(event)
        super().see(event)

    def observe_mission(self, mission: MissionEnded) -> None:
        if mission.has_fail_card:
            self.weigh(1.5 ** self.deals.count_hidden(mission.team))

    @property
    def evil_seats(self) -> list[str]:
        return [seat for seat in self.seats if self.board.sides.get(seat) == EVIL]

    @property
    def team_size(self) -> int:
        return self.board.track[len(self.board.missions)].size

    def should_approve(self) -> bool:
        """Return whether to approve the current team. It is deterministic, so the vote matches the bot's speech
        unless later speeches change its posterior."""
        if self.hidden:
            return any(seat in self.evil_seats for seat in self.board.team)
        odds, prior = self.odds(), self.board.hidden_count / (len(self.seats) - 1)
        return self.board.attempt == 5 or all(odds[seat] < prior + 0.1 for seat in self.board.team)

    def on_propose(self, ask: Ask, rng: Random) -> Team:
        if self.board.team:  # With `discussion=free`, keeping the team calls the vote.
            return self.board.team
        ranked_seats = ranked((seat for seat in self.seats if seat != self.me), self.odds(), rng)
        return (self.me, *ranked_seats[1 - self.team_size :])

    def on_speak(self, ask: Ask, rng: Random) -> Reply:
        approve = self.should_approve() if self.board.team else True
        recent_speeches = self.speeches[1 - len(self.seats) :]
        accusers = [speech.seat for speech in recent_speeches if self.extract_stances(speech).get(self.me) == 1]
        words = SpeechGenerator(self.board, self.mission_records, self.speeches, rng).compose_speech(
            self.deals.odds(self.cover()), approve, accusers
        )
        return Reply(words, intent="approve" if approve else "reject")

    def on_vote(self, ask: Ask, rng: Random) -> str:
        return "approve" if self.should_approve() else "reject"

    def on_card(self, ask: Ask, rng: Random) -> str:
        return "fail"

    def get_merlin_scores(self) -> dict[str, float]:
        return dict.fromkeys(self.seats, 0.0)

    def on_assassinate(self, ask: Ask, rng: Random) -> str:
        return ranked((seat for seat in self.seats if seat not in self.evil_seats), self.get_merlin_scores(), rng)[0]

    def on_confer(self, ask: Ask, rng: Random) -> str:
        return SpeechGenerator(self.board, self.mission_records, self.speeches, rng).say(
            "merlin", who=self.on_assassinate(ask, rng)
        )


class StrongBot(NaiveBot):
    """Updates its posterior on cards, proposals and votes. As evil it votes as a good player plausibly would and
    avoids double fails. As Merlin it votes on its private knowledge only when one more failure would lose the game."""

    credulity = 0.6

    def __init__(self, view: View) -> None:
        super().__init__(view)
        self.merlin_scores = dict.fromkeys(self.seats, 0.0)
        """Per seat, the net count of proposals and votes consistent with knowing the evil players."""

    def see(self, event: Event) -> None:
        super().see(event)
        if isinstance(event, Proposed):
            dirty, leader = self.deals.count_hidden(event.team) > 0, self.deals.get_hidden_indicator(event.leader)
            self.weigh(np.where(dirty, 1.0, np.where(leader, 0.5, 1.3)))
            self.merlin_scores[event.leader] += 0.5 if set(event.team).isdisjoint(self.evil_seats) else -1
        elif isinstance(event, Voted) and self.board.attempt < 5:
            dirty = self.deals.count_hidden(self.board.team) > 0
            clean = set(self.board.team).isdisjoint(self.evil_seats)
            for voter, ballot in event.ballots:
                approval_probability = 0.6 + np.where(self.deals.get_hidden_indicator(voter), 0.08, -0.05) * (
                    2 * dirty - 1
                )
                self.weigh(approval_probability if ballot == "approve" else 1 - approval_probability)
                self.merlin_scores[voter] += 1 if (ballot == "approve") == clean else -1

    def observe_mission(self, mission: MissionEnded) -> None:
        if mission.fails is None:  # An imported log has the failure, but not its cards.
            self.weigh(1 - 0.25 ** self.deals.count_hidden(mission.team))
            return
        fail_count, fail_rate = mission.fails, 0.5 if mission.number == 1 else 0.8
        likelihoods = [
            comb(evil_count, fail_count) * fail_rate**fail_count * (1 - fail_rate) ** max(evil_count - fail_count, 0)
            for evil_count in range(6)
        ]
        self.weigh(np.array(likelihoods)[self.deals.count_hidden(mission.team).astype(int)])

    def posterior(self, known: Mapping[str, bool] | None = None) -> Vector:
        """Return the probability of each deal, adding Percival's knowledge that exactly one of two seats is evil."""
        posterior = super().posterior(known)
        pair = [seat for seat in self.board.hints if seat not in self.board.sides]
        if known is None and len(pair) == 2:
            posterior = (posterior + 1e-300) * (self.deals.count_hidden(pair) == 1)
        return posterior / posterior.sum()

    @property
    def fails_needed(self) -> int:
        return self.board.track[len(self.board.missions)].fails_needed

    def count_missions(self, succeeded: bool) -> int:
        return sum(mission.succeeded == succeeded for mission in self.board.missions)

    def compute_team_safety(self, posterior: Vector) -> dict[Team, float]:
        """Return, for each possible team, the probability that it has too few evil players to fail the mission."""
        evil_counts = self.deals.members @ build_membership_matrix(len(self.seats), self.team_size).T
        safety = posterior @ (evil_counts < self.fails_needed)
        return dict(zip(combinations(self.seats, self.team_size), safety.round(6).tolist(), strict=True))

    def get_acting_posterior(self, hide_knowledge: bool) -> Vector:
        """Return the posterior to act on. Evil players, and Merlin if `hide_knowledge`, use only public information."""
        is_merlin = self.board.roles[self.me] == MERLIN.name
        return self.cover() if self.hidden or (is_merlin and hide_knowledge) else self.posterior()

    def can_fail_mission(self, team: Team) -> bool:
        return sum(seat in self.evil_seats for seat in team) >= self.fails_needed

    def on_propose(self, ask: Ask, rng: Random) -> Team:
        if self.board.team:  # With `discussion=free`, keeping the team calls the vote.
            return self.board.team
        safety = self.compute_team_safety(
            self.get_acting_posterior(hide_knowledge=not self.count_missions(False) and rng.random() < 0.5)
        )
        teams = [team for team in safety if self.me in team]
        if self.hidden:
            teams = [
                team for team in teams if sum(seat in self.evil_seats for seat in team) == self.fails_needed
            ] or teams
        return max(teams, key=lambda team: (safety[team], rng.random()))

    def should_approve(self) -> bool:
        team, attempt, failure_count = self.board.team, self.board.attempt, self.count_missions(False)
        if self.hidden and failure_count == 2:
            return self.can_fail_mission(team)
        if attempt == 5 or self.board.leader == self.me or (self.hidden and self.me in team):
            return True
        if self.hidden and self.count_missions(True) == 2:
            return self.can_fail_mission(team)
        safety = self.compute_team_safety(self.get_acting_posterior(hide_knowledge=failure_count < 2))
        threshold = SAFETY_THRESHOLDS[attempt - 1] * (
            0.5 if not self.board.missions else 1.4 if failure_count == 2 else 1
        )
        return safety[team] >= threshold * max(safety.values())

    def on_card(self, ask: Ask, rng: Random) -> str:
        evil_members = [seat for seat in self.board.team if seat in self.evil_seats]
        if len(evil_members) > self.fails_needed and self.me not in evil_members[: self.fails_needed]:
            return "success"
        is_first_pair = not self.board.missions and len(self.board.team) == 2
        return "success" if is_first_pair and rng.random() < 0.5 else "fail"

    def get_merlin_scores(self) -> dict[str, float]:
        return self.merlin_scores
