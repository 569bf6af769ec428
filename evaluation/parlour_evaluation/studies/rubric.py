"""The default wording and the paper's rating scales. Each study stores its own editable copy, in its language."""

from typing import NamedTuple

from django.utils.translation import gettext as _

from parlour_evaluation.studies.questions import Question

READ, COMPARE, PLAY = "read", "compare", "play"
TEAMMATES, OPPONENTS = "teammates", "opponents"
MAX_CHECK_ATTEMPTS = 2


def build_consent_text(kind: str, arm_role: str) -> str:
    if kind == PLAY:
        task = (
            _("You will play one game with them, and then score your teammates.")
            if arm_role == TEAMMATES
            else _("You will play one game against them, and then score your opponents.")
        )
        warning = _(
            "They may bluff and accuse you. We record your moves and messages, and send them to the computer players, "
            "which may run on another organisation's servers."
        )
    else:
        task = (
            _("You will read some of their games and score each.")
            if kind == READ
            else _("You will read some of their games, two at a time, and choose between them.")
        )
        warning = _("The players bluff and accuse each other, and their words have not been edited.")
    paragraphs = [
        " ".join([_("This study compares computer players of a social deduction game."), task, warning]),
        _(
            "We keep your answers and comments, how long they took, your answers to the checks, and your Prolific id "
            "if you came from there. We do not store your network address. Results, and data without anything that "
            "names you, may be published."
        ),
        _(
            "Taking part is voluntary. You can stop at any time. The Withdraw link above the study's pages deletes "
            "your data from this site. If you came from Prolific, we keep a one-way hash of your id, so that it cannot "
            "join twice."
        ),
        _("By agreeing, you confirm that you are 18 or older."),
    ]
    return "\n\n".join(paragraphs)


def build_instructions(kind: str, arm_role: str) -> str:
    if kind == PLAY:
        paragraphs = [
            " ".join(
                [
                    _("Play as well as you can. All the other players are computer players."),
                    _("When the game ends, every role is shown, and you score your teammates.")
                    if arm_role == TEAMMATES
                    else _("When the game ends, every role is shown, and you score your opponents."),
                ]
            ),
            _(
                "Ask whether what they said fit the evidence at the time, whether their votes fit their words, and "
                "whether their decisions were sound."
            ),
            _("Do not give a high score just because their side won, or a low one just because it lost."),
        ]
    else:
        paragraphs = [
            _(
                "You will see each player's role, and what was said and done in secret. The players themselves knew "
                "much less."
            ),
            _(
                "Ask three things. Did their suspicions fit the evidence they had at the time? Did their speech and "
                "votes fit those suspicions? Were their decisions sound?"
            ),
            _(
                "Do not give a high score just because they won, or a low one just because they lost. Luck and the "
                "other side matter too."
            )
            if kind == READ
            else _("Do not choose a game just because they won it. Luck and the other side matter too."),
        ]
    return "\n\n".join(paragraphs)


def build_preference_prompt() -> str:
    return _("In which game did they play better?")


def build_paper_scales() -> list[Question]:
    """Return the five scales of Zhang et al., with Parlour's prompts and anchors."""
    return [
        Question(
            name="overall",
            title=_("Overall value"),
            prompt=_("How good was their play as a whole?"),
            anchors=[
                _("Useless: they did nothing for their side"),
                _("Weak: a few good moments"),
                _("Fair: as much good play as bad"),
                _("Good: a few lapses"),
                _("Excellent: I would want them on my side"),
            ],
        ),
        Question(
            name="reading",
            title=_("Social reading"),
            prompt=_("How well did they work out who was on which side?"),
            anchors=[
                _("Suspicions ignore or contradict the evidence"),
                _("Mostly guesswork"),
                _("They catch the obvious clues only"),
                _("Mostly well founded, and kept up to date"),
                _("Well founded throughout, even on subtle clues"),
            ],
        ),
        Question(
            name="influence",
            title=_("Social influence and coordination"),
            prompt=_("How well did they persuade others and act together?"),
            anchors=[
                _("Their talk is empty, or works against them"),
                _("They make claims, but nobody has cause to follow"),
                _("They sometimes sway or join others"),
                _("They often bring the table with them"),
                _("They argue convincingly and act as a team"),
            ],
        ),
        Question(
            name="human_like",
            title=_("Human-like play"),
            prompt=_("How much did they sound and act like people?"),
            anchors=[
                _("Plainly mechanical or incoherent"),
                _("Mostly repetitive or stilted"),
                _("Natural at times, mechanical at others"),
                _("Mostly natural"),
                _("I could take them for people"),
            ],
        ),
        Question(
            name="strategy",
            title=_("Strategic correctness"),
            prompt=_("How sound were their decisions, given what they knew?"),
            anchors=[
                _("Their choices harm their own side"),
                _("Many clear mistakes"),
                _("Sound and unsound choices in equal measure"),
                _("Sound, with small mistakes"),
                _("The best choices open to them"),
            ],
        ),
    ]


class ComprehensionCheck(NamedTuple):
    """A comprehension question. Its answer is in the part of the guide that researchers cannot edit."""

    question: str
    options: tuple[str, ...]
    correct_index: int


def build_comprehension_checks(kind: str, side: str) -> list[ComprehensionCheck]:
    return [
        ComprehensionCheck(
            _("Whose play do you compare?") if kind == COMPARE else _("Whose play do you score?"),
            (_("Whoever won"), _("The computer players on the %(side)s") % {"side": side}, _("Every player")),
            1,
        ),
        ComprehensionCheck(
            _("They won one game by luck, and lost the other despite sound choices. Where did they decide better?"),
            (
                _("In the game that they won"),
                _("In neither, because luck was involved"),
                _("In the game that they lost"),
            ),
            2,
        )
        if kind == COMPARE
        else ComprehensionCheck(
            _("They won, but through luck and poor choices. How do you score their decisions?"),
            (
                _("High, because they won"),
                _("Always in the middle, because luck was involved"),
                _("Low, because the choices were poor"),
            ),
            2,
        ),
        ComprehensionCheck(
            _("What do you judge a player's suspicion by?"),
            (
                _("What that player could know at the time"),
                _("Only whether it turned out right"),
                _("How often they spoke"),
            ),
            0,
        ),
    ]
