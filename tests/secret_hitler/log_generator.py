"""Generates random games in secrethitler.io's log format, following that site's rules without using the engine."""

from copy import deepcopy
from random import Random

DEFAULT_POWERS = (
    [None, None, "deckpeek", "bullet", "bullet"],
    [None, "investigate", "election", "bullet", "bullet"],
    ["investigate", "investigate", "election", "bullet", "bullet"],
)


class GameOverError(Exception):
    pass


class LogGenerator:
    """Plays one game. `log` is the final log, and `snapshots` holds a copy of its entries after each move."""

    def __init__(self, players, seed, setting=None, **custom):
        self.rng = Random(f"{players}/{seed}")
        self.custom_settings = {
            "enabled": bool(custom) and not setting,
            "deckState": {"lib": 6, "fas": 11},
            "trackState": {"lib": 0, "fas": 0},
            "powers": DEFAULT_POWERS[(players - 5) // 2],
            "hitlerZone": 3,
            "vetoZone": 5,
            "fascistCount": (players - 3) // 2,
            "hitKnowsFas": players < 7,
        } | custom
        self.roles = (["hitler"] + ["fascist"] * self.custom_settings["fascistCount"] + ["liberal"] * 9)[:players]
        self.rng.shuffle(self.roles)
        self.setting = {"avalonSH": None, "noTopdecking": 0} | (setting or {})
        self.track, self.alive = dict(self.custom_settings["trackState"]), list(range(players))
        self.entries, self.snapshots, self.term_limited, self.investigated = [], [], [], []
        self.tracker = self.top_deck_count = 0
        self.turn, self.special_president = -1, None
        self.shuffle_deck()
        try:
            while True:
                self.run_election()
        except GameOverError as game_over:
            (self.winner,) = game_over.args
        self.log = {
            "_id": f"imitation-{seed}",
            "date": "2025-02-03T04:05:06.789Z",
            "gameSetting": self.setting,
            "customGameSettings": self.custom_settings,
            "players": [{"username": f"User{index}", "role": role} for index, role in enumerate(self.roles)],
            "logs": self.entries,
        }

    def update_entry(self, **fields):
        self.entries[-1].update(fields)
        self.snapshots.append([*self.entries[:-1], deepcopy(self.entries[-1])])

    def shuffle_deck(self):
        remaining_counts = {kind: self.custom_settings["deckState"][kind] - self.track[kind] for kind in self.track}
        self.deck = ["liberal"] * remaining_counts["lib"] + ["fascist"] * remaining_counts["fas"]
        self.rng.shuffle(self.deck)

    def run_election(self):
        if len(self.deck) < 3:
            self.shuffle_deck()
        president, self.special_president = self.special_president, None
        if president is None:
            president = self.turn = min((seat for seat in self.alive if seat > self.turn), default=self.alive[0])
        self.entries.append({"votes": [], "presidentHand": [], "chancellorHand": [], "policyPeek": []})
        self.update_entry(presidentId=president, deckState=list(self.deck))
        ineligible = [president, *(self.term_limited if len(self.alive) > 5 else self.term_limited[1:])]
        chancellor = self.rng.choice([seat for seat in self.alive if seat not in ineligible])
        self.update_entry(chancellorId=chancellor)
        votes = [self.rng.random() < 0.52 for _ in self.roles]
        self.update_entry(votes=votes)
        if 2 * sum(votes[seat] for seat in self.alive) > len(self.alive):
            return self.run_government(president, chancellor)
        if self.tracker == 2:
            self.top_deck_count += 1
            if self.top_deck_count == self.setting["noTopdecking"]:
                raise GameOverError("fascist")
        return self.advance_election_tracker()

    def advance_election_tracker(self):
        self.tracker += 1
        if self.tracker == 3:
            self.term_limited = []
            if not self.deck:
                self.shuffle_deck()
            self.enact_policy(self.deck.pop(0))

    def enact_policy(self, policy):
        self.tracker = 0
        self.track[policy[:3]] += 1
        self.update_entry(enactedPolicy=policy)
        if self.track["lib"] == 5 or self.track["fas"] == 6:
            raise GameOverError(policy)

    def run_government(self, president, chancellor):
        if self.track["fas"] >= self.custom_settings["hitlerZone"] and self.roles[chancellor] == "hitler":
            raise GameOverError("fascist")
        self.term_limited, self.top_deck_count = [president, chancellor], 0
        hand, self.deck = self.deck[:3], self.deck[3:]
        self.update_entry(presidentHand=hand)
        hand = self.rng.sample(hand, 2)
        self.update_entry(chancellorHand=hand)
        if self.track["fas"] >= self.custom_settings["vetoZone"]:
            self.update_entry(chancellorVeto=self.rng.random() < 0.8)
            if self.entries[-1]["chancellorVeto"]:
                self.update_entry(presidentVeto=self.rng.random() < 0.8)
                if self.entries[-1]["presidentVeto"]:
                    return self.advance_election_tracker()
        self.enact_policy(hand[0])
        self.update_entry(presidentClaim=self.rng.choices(["liberal", "fascist"], k=3), chancellorClaim=hand)
        return hand[0] == "fascist" and self.use_power(self.custom_settings["powers"][self.track["fas"] - 1], president)

    def use_power(self, power, president):
        target = self.rng.choice([seat for seat in self.alive if seat != president])
        if power == "deckpeek":
            if len(self.deck) < 3:
                self.shuffle_deck()
            self.update_entry(policyPeek=self.deck[:3], policyPeekClaim=["fascist", "liberal", "fascist"])
        elif power == "investigate":
            self.investigated.append(
                self.rng.choice([seat for seat in self.alive if seat not in (president, *self.investigated)])
            )
            self.update_entry(
                investigatorId=president, investigationId=self.investigated[-1], investigationClaim="liberal"
            )
        elif power == "election":
            self.special_president = target
            self.update_entry(specialElection=target)
        elif power == "bullet":
            self.alive.remove(target)
            self.update_entry(execution=target)
            if self.roles[target] == "hitler":
                raise GameOverError("liberal")
