"""JSON serialization of setups, events, model calls and answers, for the database and for exports."""

from dataclasses import fields
from typing import Any

from parlour_games.engine import Answer, Belief, Call, Event, Game, LogEntry, Reply, Setup, Status
from parlour_games.engine.prompt_pool import PooledPrompt, PromptPool
from parlour_games.placeholder import (
    PlaceholderEvent,
    create_placeholder_game,
    describe_plugin_game,
    get_placeholder_event_class,
)
from parlour_games.registry import GAMES, get_game

Json = dict[str, Any]


def convert_lists_to_tuples(value: Any) -> Any:
    return tuple([convert_lists_to_tuples(item) for item in value]) if isinstance(value, list) else value


def dump_setup(setup: Setup) -> Json:
    plugin = GAMES.get_plugin(setup.game.name)
    return {
        "game": setup.game.name,
        "seats": list(setup.seats),
        "seed": setup.seed,
        "options": dict(setup.options),
        "given": dict(setup.given),
        **({"plugin": describe_plugin_game(setup, plugin)} if plugin else {}),
    }


def load_game(data: Json) -> Game:
    """Return the game of a serialized setup, or a placeholder if its plugin is missing or broken."""
    if "plugin" in data and data["game"] not in GAMES:
        return create_placeholder_game(data["game"], len(data["seats"]), data["plugin"])
    return get_game(data["game"])


def load_setup(data: Json) -> Setup:
    """Deserialize a setup without validating it. An option that is missing from `data` gets its default."""
    game = load_game(data)
    options = {option.name: option.default for option in game.options} | data["options"]
    return Setup(game, tuple(data["seats"]), data["seed"], options, data["given"])


def dump_event(event: Event) -> Json:
    return {"kind": type(event).__name__, "data": {key: value for key, value in vars(event).items() if key != "line"}}


def dump_entry(entry: LogEntry) -> Json:
    """Serialize `entry`. An event class from a plugin may be unavailable later, so its text is included."""
    event = entry.event
    data = {**dump_event(event), "audience": entry.audience, "step": entry.step}
    if isinstance(event, PlaceholderEvent) or not type(event).__module__.startswith("parlour_games."):
        data["text"] = event.text()
    return data


def load_entry(game: Game, data: Json) -> LogEntry:
    kind, values = data["kind"], {key: convert_lists_to_tuples(value) for key, value in data["data"].items()}
    event: Event
    if kind not in game.event_types and "text" in data:
        event = get_placeholder_event_class(kind)(data["text"], values)
    else:
        event = game.event_types[kind](**values)
    return LogEntry(event, tuple(data["audience"]), data["step"])


def dump_call(call: Call) -> Json:
    return {field.name: getattr(call, field.name) for field in fields(call)}


def dump_pooled_call(call: Call, pool: PromptPool) -> Json:
    """Dump `call` with only the part of its prompt that is new to `pool`. All calls of a match share one pool."""
    names = [field.name for field in fields(call) if field.name not in ("messages", "prompt_ids")]
    data = {name: getattr(call, name) for name in names}
    return {"prompt": call.get_pooled_prompt(PromptPool()).dump(pool), **data}


def load_call(data: Json, pool: PromptPool) -> Call:
    """Load the result of `dump_call` or `dump_pooled_call`. The latter must be loaded in the order of their dumps."""
    if "prompt" not in data:
        return Call(**data)
    call = Call([], **{name: value for name, value in data.items() if name != "prompt"})
    call.set_pooled_prompt(PooledPrompt.load(data["prompt"], pool))
    return call


def dump_reply(reply: Reply, *, call: bool = True) -> Json:
    """Serialize `reply`, omitting fields that have their default value. `call=False` also omits the model call."""
    data: Json = {"move": reply.move}
    if reply.status is not Status.OK:
        data["status"] = reply.status.value
    if reply.belief:
        data["belief"] = {"suspects": reply.belief.suspects, "odds": reply.belief.odds}
        if reply.belief.roles:
            data["belief"]["roles"] = reply.belief.roles
    if reply.intent is not None:
        data["intent"] = reply.intent
    if reply.forecast:
        data["forecast"] = reply.forecast
    if reply.labels:
        data["labels"] = reply.labels
    if reply.thought:
        data["thought"] = reply.thought
    if reply.seconds is not None:
        data["seconds"] = reply.seconds
    if reply.call and call:
        data["call"] = dump_call(reply.call)
    return data


def load_reply(data: Json) -> Reply:
    belief, call = data.get("belief"), data.get("call")
    return Reply(
        convert_lists_to_tuples(data["move"]),
        Status(data["status"]) if "status" in data else Status.OK,
        Belief(tuple(belief["suspects"]), belief["odds"], belief.get("roles")) if belief else None,
        data.get("intent"),
        data.get("thought", ""),
        data.get("seconds"),
        Call(**call) if call else None,
        data.get("forecast"),
        data.get("labels"),
    )


def dump_answer(answer: Answer, *, call: bool = True) -> Json:
    return {"step": answer.step, "seat": answer.seat, "kind": answer.kind, **dump_reply(answer.reply, call=call)}


def load_answer(data: Json) -> Answer:
    return Answer(data["step"], data["seat"], data["kind"], load_reply(data))
