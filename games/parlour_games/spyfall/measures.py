"""Spyfall's measures: speech influence and intermediate outcomes, computed per round because the spy changes."""

from statistics import fmean

from parlour_games.engine import Answer, Dealt, Record, Voted
from parlour_games.engine.game import FollowResult
from parlour_games.measures.influence import count_followers
from parlour_games.spyfall.cards import SPY_SIDE
from parlour_games.spyfall.events import Accused, RoundEnded
from parlour_games.spyfall.rules import ACQUIT, CONVICT


def score_speech(record: Record, speech: Answer) -> FollowResult | None:
    """Return the fraction of other voters who convict the intended seat, at the round's first vote on that seat.

    The fraction is zero if the round had votes but none on that seat. A local's intent is valid if it names the spy,
    and the spy's if it names any seat.
    """
    spy = [card.seat for step, card in record.events(Dealt) if step < speech.step and card.side == SPY_SIDE][-1]
    target, accused, has_voted = speech.reply.intent, None, False
    is_valid_target = target in record.seats if speech.seat == spy else target == spy
    for event in (event for event, _, step in record.log if step > speech.step):
        match event:
            case Accused():
                accused = event.suspect
            case Voted():
                ballots = {voter: choice for voter, choice in event.ballots if voter != speech.seat}
                if accused is None:  # Plurality vote: the ballots are seats.
                    return count_followers(ballots, target, is_valid_target)._replace(succeeded=event.result == target)
                if accused == target:
                    return count_followers(ballots, CONVICT, is_valid_target)._replace(
                        succeeded=ACQUIT not in event.get_voters_by_choice()
                    )
                accused, has_voted = None, True
            case RoundEnded():
                return FollowResult(0.0, is_valid_target, succeeded=False) if has_voted else None
    return None


def compute_intermediate_outcomes(record: Record, seat: str) -> dict[str, float]:
    """Return each round outcome for `seat`, averaged over the rounds to which it applies."""
    values_by_name: dict[str, list[bool]] = {}
    for _, result in record.events(RoundEnded):
        if seat == result.spy:
            outcomes = {"location_found": result.ending == "guessed"}
        else:
            outcomes = {"spy_convicted": result.ending == "caught", "location_kept": result.ending != "guessed"}
        for name, achieved in (outcomes | {"not_convicted": seat != result.convicted}).items():
            values_by_name.setdefault(name, []).append(achieved)
    return {name: fmean(values) for name, values in values_by_name.items()}
