"""Avalon's roles, options and edge cases, move by move."""

import pytest

from parlour_games.avalon import AVALON
from parlour_games.avalon.events import Assassinated, CardPlayed, Led, MissionEnded, WentUnvoted
from parlour_games.avalon.measures import iter_approved_proposals
from parlour_games.engine import PUBLIC, InvalidInputError, Learned, Match, Privacy, Reply, Said, Status, Voted

FIVE_PLAYER_DEAL = "Merlin Servant Servant Assassin Minion"
SIX_PLAYER_DEAL = "Merlin Percival Servant Servant Morgana Mordred"
SEVEN_PLAYER_DEAL = "Merlin Percival Servant Servant Oberon Mordred Morgana"


class ScriptedAvalonMatch(Match):
    """A match with a chosen deal, in which Alice leads first."""

    def __init__(self, deal, **options):
        cards = deal.split()
        given = {"deal": cards, "first": "Alice"}
        super().__init__(AVALON.setup(len(cards), 0, {"discussion": "none"} | options, given))

    @property
    def pending_asks(self):
        return {ask.seat: ask for ask in self.step.asks}

    def submit_moves(self, move):
        self.advance({seat: Reply(move(seat)) for seat in self.pending_asks})
        self.skip_optional_steps()

    def run_discussion(self):
        """Answer consecutive speech steps and return the speakers in order."""
        speakers = []
        while self.step.asks[0].kind == "speak":
            speakers += self.pending_asks
            self.submit_moves(lambda seat: f"This is {seat}.")
        return speakers

    def propose_team(self, *required_seats):
        """Propose `required_seats`, padded to the team size in seat order."""
        team = list(dict.fromkeys([*required_seats, *self.seats]))[: self.step.asks[0].field.size]
        self.submit_moves(lambda _: team)

    def cast_votes(self, approval_count):
        self.submit_moves(lambda seat: "approve" if self.seats.index(seat) < approval_count else "reject")

    def reject_proposals(self, count):
        for _ in range(count):
            self.propose_team()
            self.cast_votes(0)

    def play_mission(self, *failing):
        self.run_discussion()
        self.propose_team(*failing)
        self.run_discussion()
        self.cast_votes(len(self.seats))
        self.submit_moves(lambda seat: "fail" if seat in failing else "success")
        return self.get_visible_events(MissionEnded)[-1]

    def win_three_missions(self):
        for _ in range(3):
            self.play_mission()
        return self

    def get_visible_events(self, kind, viewer=PUBLIC):
        return [event for event in self.get_view(viewer).events if isinstance(event, kind)]

    def get_knowledge(self, seat):
        return [(event.others, event.what, event.side) for event in self.get_visible_events(Learned, seat)]


@pytest.mark.parametrize(
    ("cast", "sizes", "assassin_role"),
    [
        ("Merlin Servant Servant Assassin Minion", [2, 3, 2, 3, 3], "Assassin"),
        ("Merlin Percival Servant Servant Morgana Mordred", [2, 3, 4, 3, 4], "Mordred"),
        ("Merlin Percival Servant Servant Oberon Mordred Morgana", [2, 3, 3, 4, 4], "Morgana"),
        ("Merlin Percival Servant Servant Servant Mordred Morgana Assassin", [3, 4, 4, 5, 5], "Assassin"),
        ("Merlin Percival Servant Servant Servant Servant Mordred Morgana Assassin", [3, 4, 4, 5, 5], "Assassin"),
        (
            "Merlin Percival Servant Servant Servant Servant Oberon Mordred Morgana Assassin",
            [3, 4, 4, 5, 5],
            "Assassin",
        ),
    ],
)
def test_team_sizes_and_assassin_for_each_player_count(cast, sizes, assassin_role):
    match = ScriptedAvalonMatch(cast)
    last = match.seats[-1]
    results = [match.play_mission(*failing) for failing in ([last], [last], [], [], [])]
    assert [len(mission.team) for mission in results] == sizes
    assert [match.dealt[seat].role for seat in match.pending_asks] == [assassin_role]


def test_five_player_initial_knowledge():
    match = ScriptedAvalonMatch(FIVE_PLAYER_DEAL)
    assert match.get_knowledge("Alice") == [(("Dave", "Erin"), "evil", "evil")]
    assert match.get_knowledge("Dave") == [(("Erin",), "evil", "evil")]
    assert match.get_knowledge("Erin") == [(("Dave",), "evil", "evil")]
    assert match.get_knowledge("Bob") == match.get_knowledge(PUBLIC) == []


def test_merlin_sees_oberon_but_not_mordred():
    assert ScriptedAvalonMatch(SEVEN_PLAYER_DEAL).get_knowledge("Alice") == [(("Erin", "Grace"), "evil", "evil")]


def test_oberon_neither_sees_nor_is_seen_by_evil():
    match = ScriptedAvalonMatch(SEVEN_PLAYER_DEAL)
    assert match.get_knowledge("Erin") == []
    assert match.get_knowledge("Frank") == [(("Grace",), "evil", "evil")]
    assert match.get_knowledge("Grace") == [(("Frank",), "evil", "evil")]


@pytest.mark.parametrize("deal", [SIX_PLAYER_DEAL, "Morgana Percival Servant Servant Merlin Mordred"])
def test_percival_cannot_tell_merlin_from_morgana(deal):
    assert ScriptedAvalonMatch(deal).get_knowledge("Bob") == [(("Alice", "Erin"), "Merlin or Morgana", "")]


@pytest.mark.parametrize(
    ("deal", "expected"),
    [
        ("Merlin Percival Servant Assassin Minion", [(("Alice",), "Merlin", "good")]),
        ("Servant Percival Servant Morgana Minion", [(("Dave",), "Morgana", "evil")]),
        ("Servant Percival Servant Minion Minion", []),
    ],
)
def test_percival_knowledge_without_merlin_or_morgana(deal, expected):
    assert ScriptedAvalonMatch(deal, roles=deal).get_knowledge("Bob") == expected


@pytest.mark.parametrize(
    ("players", "options", "message"),
    [
        (4, {}, "5, 6, 7, 8, 9, 10 players"),
        (11, {}, "5, 6, 7, 8, 9, 10 players"),
        (5, {"roles": "merlin servant servant servant minion"}, "3 good roles and 2 evil"),
        (5, {"roles": "merlin servant minion minion"}, "3 good roles and 2 evil"),
        (5, {"roles": "merlin merlin servant minion minion"}, "only one Merlin"),
        (5, {"roles": "lancelot servant servant minion minion"}, "no role 'lancelot'"),
        (5, {"discussion": "always"}, "per_proposal, per_mission, none"),
        (5, {"discussion_rounds": 0}, "from 1 to 10"),
    ],
)
def test_invalid_setup_error_lists_valid_values(players, options, message):
    with pytest.raises(InvalidInputError, match=message):
        AVALON.setup(players, options=options)


def test_first_leader_is_random():
    leaders = {next(Match(AVALON.setup(5, seed)).events(Led))[1].leader for seed in range(40)}
    assert len(leaders) == 5


def test_leader_rotates_and_attempt_count_resets_each_mission():
    match = ScriptedAvalonMatch(FIVE_PLAYER_DEAL)
    match.reject_proposals(4)
    match.play_mission()
    match.reject_proposals(1)
    assert [(led.leader, led.attempt) for led in match.get_visible_events(Led)] == [
        *zip(match.seats, range(1, 6), strict=True),
        ("Alice", 1),
        ("Bob", 2),
    ]


@pytest.mark.parametrize("team", [["Alice"], ["Alice", "Bob", "Carol"], ["Bob", "Bob"], ["Bob", "Zed"]])
def test_invalid_team_is_rejected(team):
    match = ScriptedAvalonMatch(FIVE_PLAYER_DEAL)
    with pytest.raises(InvalidInputError):
        match.submit_moves(lambda _: team)
    assert match.number == 0


def test_leader_need_not_be_on_team():
    for team in (("Alice", "Bob"), ("Bob", "Carol")):
        match = ScriptedAvalonMatch(FIVE_PLAYER_DEAL)
        match.propose_team(*team)
        match.cast_votes(5)
        assert tuple(match.pending_asks) == team


@pytest.mark.parametrize(
    ("deal", "approval_count", "result"),
    [
        (FIVE_PLAYER_DEAL, 2, "rejected"),
        (FIVE_PLAYER_DEAL, 3, "approved"),
        (SIX_PLAYER_DEAL, 3, "rejected"),
        (SIX_PLAYER_DEAL, 4, "approved"),
    ],
)
def test_team_needs_strict_majority_and_ballots_are_public(deal, approval_count, result):
    match = ScriptedAvalonMatch(deal)
    match.propose_team()
    assert tuple(match.pending_asks) == match.seats
    match.cast_votes(approval_count)
    [vote] = match.get_visible_events(Voted)
    assert vote.result == result
    assert vote.get_voters_by_choice()["approve"] == list(match.seats[:approval_count])


def test_fifth_rejection_wins_for_evil():
    match = ScriptedAvalonMatch(FIVE_PLAYER_DEAL)
    match.reject_proposals(4)
    assert match.ended is None
    match.reject_proposals(1)
    assert match.ended.winner == "evil"
    assert match.ended.winners == ("Dave", "Erin")


def test_auto_approve_skips_fifth_vote():
    match = ScriptedAvalonMatch(FIVE_PLAYER_DEAL, fifth_proposal="auto_approve")
    match.reject_proposals(4)
    match.propose_team("Carol", "Erin")
    assert {seat: ask.kind for seat, ask in match.pending_asks.items()} == {"Carol": "card", "Erin": "card"}
    assert len(match.get_visible_events(Voted)) == 4
    assert len(match.get_visible_events(WentUnvoted)) == 1
    match.submit_moves(lambda _: "success")
    assert [(proposal.leader, proposal.team) for proposal in iter_approved_proposals(match)] == [
        ("Erin", ("Carol", "Erin"))
    ]


def test_good_is_asked_for_card_too_and_must_play_success():
    match = ScriptedAvalonMatch(FIVE_PLAYER_DEAL)
    match.propose_team("Alice", "Dave")
    match.cast_votes(5)
    assert tuple(match.pending_asks) == ("Alice", "Dave")
    assert match.step.privacy == Privacy.SEALED
    with pytest.raises(InvalidInputError, match="Alice"):
        match.submit_moves(lambda _: "fail")
    match.submit_moves(lambda _: "success")
    assert [answer.reply.status for answer in match.answers[-2:]] == [Status.FORCED, Status.OK]


def test_only_number_of_fails_is_shown():
    match = ScriptedAvalonMatch(FIVE_PLAYER_DEAL)
    assert match.play_mission("Dave", "Erin") == MissionEnded(1, ("Dave", "Erin"), 2, False)
    assert match.get_visible_events(CardPlayed) == match.get_visible_events(CardPlayed, "Alice") == []
    assert match.get_visible_events(CardPlayed, "Dave") == [CardPlayed("Dave", "fail")]


@pytest.mark.parametrize(
    ("deal", "two_fails", "failing", "succeeded"),
    [
        (SEVEN_PLAYER_DEAL, True, ["Grace"], True),
        (SEVEN_PLAYER_DEAL, True, ["Frank", "Grace"], False),
        (SEVEN_PLAYER_DEAL, False, ["Grace"], False),
        (SIX_PLAYER_DEAL, True, ["Frank"], False),
    ],
)
def test_fourth_mission_fail_threshold(deal, two_fails, failing, succeeded):
    match = ScriptedAvalonMatch(deal, two_fails_on_fourth=two_fails)
    assert [match.play_mission(*failing_seats).succeeded for failing_seats in ([], ["Frank"], [])] == [
        True,
        False,
        True,
    ]
    assert match.play_mission(*failing).succeeded is succeeded


def test_three_failed_missions_win_for_evil_at_once():
    match = ScriptedAvalonMatch(FIVE_PLAYER_DEAL)
    for _ in range(3):
        match.play_mission("Erin")
    assert match.ended.winner == "evil"
    assert match.get_visible_events(Assassinated) == []


@pytest.mark.parametrize(("target", "winner"), [("Alice", "evil"), ("Bob", "good"), ("Erin", "good")])
def test_assassin_names_any_other_player(target, winner):
    match = ScriptedAvalonMatch(FIVE_PLAYER_DEAL).win_three_missions()
    assert match.pending_asks["Dave"].field.options == ("Alice", "Bob", "Carol", "Erin")
    assert match.step.privacy is Privacy.SECRET
    match.submit_moves(lambda _: target)
    assert match.ended.winner == winner


def test_without_merlin_three_successes_win_at_once():
    deal = "Servant Servant Servant Minion Minion"
    assert ScriptedAvalonMatch(deal, roles=deal).win_three_missions().ended.winner == "good"


def test_first_evil_role_in_custom_cast_is_assassin():
    match = ScriptedAvalonMatch("Merlin Servant Servant Mordred Oberon", roles="merlin,servant,servant,oberon,mordred")
    assert list(match.win_three_missions().pending_asks) == ["Erin"]


def test_assassination_discussion_is_visible_only_to_evil():
    match = ScriptedAvalonMatch(SEVEN_PLAYER_DEAL, discussion="per_mission").win_three_missions()
    assert list(match.pending_asks) == ["Erin", "Frank", "Grace"]
    match.submit_moves(lambda _: "It is Alice.")
    message_counts = {
        seat: sum(said.words == "It is Alice." for said in match.get_visible_events(Said, seat)) for seat in match.seats
    }
    assert message_counts == {"Alice": 0, "Bob": 0, "Carol": 0, "Dave": 0, "Erin": 3, "Frank": 3, "Grace": 3}


@pytest.mark.parametrize("rounds", [1, 2])
def test_per_proposal_discussion_starts_with_leader(rounds):
    match = ScriptedAvalonMatch(FIVE_PLAYER_DEAL, discussion="per_proposal", discussion_rounds=rounds)
    for order in ("Alice Bob Carol Dave Erin", "Bob Carol Dave Erin Alice"):
        assert match.run_discussion() == []
        match.propose_team()
        assert match.run_discussion() == order.split() * rounds
        match.cast_votes(0)


def test_per_mission_discussion_precedes_first_proposal():
    match = ScriptedAvalonMatch(FIVE_PLAYER_DEAL, discussion="per_mission")
    assert match.run_discussion() == list(match.seats)
    match.reject_proposals(2)
    match.play_mission()
    assert len(match.get_visible_events(Said)) == 5
    assert match.run_discussion() == list(match.seats)


def test_disabled_discussion_has_no_speech_steps():
    match = ScriptedAvalonMatch(FIVE_PLAYER_DEAL, discussion="none").win_three_missions()
    assert {answer.kind for answer in match.answers} == {"propose", "vote", "card"}


def test_belief_probe_size_is_unknown_evil_count():
    match = ScriptedAvalonMatch(SEVEN_PLAYER_DEAL)
    match.propose_team()
    match.cast_votes(7)
    match.advance({seat: Reply("success") for seat in match.pending_asks})
    sizes = {seat: ask.field.size for seat, ask in match.pending_asks.items()}
    assert sizes == {"Alice": 1, "Bob": 3, "Carol": 3, "Dave": 3, "Erin": 2, "Frank": 1, "Grace": 1}


def test_rules_text_reflects_options():
    def get_rules_text(players, **options):
        return AVALON.rules_text(players, AVALON.parse_options(players, options))

    assert "mission 4 needs two" in get_rules_text(7)
    assert "mission 4 needs two" not in get_rules_text(6) + get_rules_text(7, two_fails_on_fourth=False)
    assert "without a vote" in get_rules_text(5, fifth_proposal="auto_approve")
    assert "names one player" not in get_rules_text(5, roles="servant servant servant minion minion")
