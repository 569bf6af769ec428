"""A reasoner that tracks calls to vote a player out."""

from math import sqrt

import numpy as np

from parlour_games.bots.bot import Reasoner
from parlour_games.claims import find_vote_target
from parlour_games.engine import Event, Said


class VoteCallReasoner(Reasoner):
    """A reasoner for games with elimination votes: it treats "I'm voting for Bob" as an accusation of Bob."""

    discounts_repeated_opinions = False
    """Whether to divide a stance by the square root of how many speakers share it, since players copy each other."""

    def see(self, event: Event) -> None:
        if not isinstance(event, Said) or event.channel:
            super().see(event)
            return
        speaker_stances = self.stance_matrix[self.deals.index[event.seat]]
        previous_stances = speaker_stances.copy()
        super().see(event)
        if (target := find_vote_target(self.extract_claims(event), self.vocabulary)) and target != event.seat:
            self.record_vote_call(event.seat, target)
        if self.discounts_repeated_opinions:
            for index in (speaker_stances != previous_stances).nonzero()[0]:
                agreeing_count = int(np.count_nonzero(self.stance_matrix[:, index] * speaker_stances[index] > 0))
                speaker_stances[index] /= sqrt(max(agreeing_count, 1))

    def record_vote_call(self, speaker: str, target: str) -> None:
        if speaker != self.me:
            self.stance_matrix[self.deals.index[speaker], self.deals.index[target]] = 1
