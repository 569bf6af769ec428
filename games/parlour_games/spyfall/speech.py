"""Speech templates for Spyfall's bots, merged with those of topics.toml. Those defined here add no hint of their
own."""

from parlour_games.spyfall.hints import ANSWERS, TOPICS

HEDGE_LINES = (
    "It varies.",
    "That depends who you ask.",
    "Hard to say, honestly.",
    "A bit of both, really.",
    "It depends.",
)

LINES = {
    "address": (
        "{who}, {question}",
        "Tell me, {who}: {question}",
        "{who}, a quick one: {question}",
        "One for you, {who}: {question}",
        "I'm curious, {who}: {question}",
        "So, {who}, {question}",
    ),
    "dodge": (
        "That would tell the spy too much, so have this instead:",
        "Nice try. I'll give you something else:",
        "I'd rather not say, with a spy listening. But:",
        "Too easy for the spy. Try this:",
    ),
    "puzzled": (
        "I can't answer that one, so have this instead:",
        "You've stumped me. I'll say this much:",
        "Pass. But:",
    ),
    "thing": (
        "And I keep noticing the {thing}.",
        "Ask me about the {thing} some time.",
        "I could tell you stories about the {thing}.",
        "I'll be dreaming of the {thing} for weeks.",
        "And then there's the matter of the {thing}.",
    ),
    "suspect": (
        "I'm starting to suspect {who}.",
        "{who} sounds suspicious to me.",
        "I think {who} is bluffing.",
        "I don't quite trust {who}.",
        "I have my doubts about {who}.",
        "Something about {who} seems off.",
    ),
    "trust": ("{who} sounds genuine to me.", "For what it's worth, I trust {who}.", "{who} seems honest so far."),
    **ANSWERS,
    **{topic.neutral_hint: HEDGE_LINES for topic in TOPICS},
    **{f"ask {topic.neutral_hint}": [line[0].lower() + line[1:] for line in topic.questions] for topic in TOPICS},
}
