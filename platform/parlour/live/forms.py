"""The table creation form, and the validation that it shares with the API."""

from typing import Any

from django import forms
from django.http import Http404, QueryDict
from django.utils.datastructures import MultiValueDict

from parlour.accounts.access import RequestUser
from parlour.accounts.models import User
from parlour.agents.models import Agent, format_agent_name
from parlour.live.lobby import SeatOccupant
from parlour.live.rules import format_option_label
from parlour.matches.models import Match
from parlour_games.engine import Game, InvalidInputError, Option
from parlour_games.engine.game import DEFAULT_SEAT_NAMES
from parlour_games.registry import GAMES

OWN_SEAT, OPEN_SEAT = "@me", "@open"


def get_visibility_choices(user: RequestUser) -> list[tuple[str, Any]]:
    if user.is_staff:
        return [("", "Public, or unlisted if an agent is closed to visitors"), *Match.Visibility.choices]
    return [choice for choice in Match.Visibility.choices if choice[0] != Match.Visibility.STAFF]


def resolve_occupants(names: list[str], user: User) -> list[SeatOccupant]:
    """Map each of `names` to an agent available to `user`, to `user` (`@me`) or to None (`@open`).

    Raise `InvalidInputError` for any other name, or for a repeated `@me`.
    """
    occupants_by_name: dict[str, SeatOccupant] = {agent.name: agent for agent in Agent.objects.available_to(user)}
    occupants_by_name |= {OWN_SEAT: user, OPEN_SEAT: None}
    for name in names:
        if name not in occupants_by_name:
            raise InvalidInputError(
                f"You cannot seat {name!r}. Choose from: {', '.join(list(occupants_by_name)[-50:])}."
            )
    if names.count(OWN_SEAT) > 1:
        raise InvalidInputError("You can take only one seat.")
    return [occupants_by_name[name] for name in names]


def build_option_field(option: Option) -> forms.Field:
    field_options: dict[str, Any] = {
        "label": format_option_label(option),
        "initial": option.default,
        "help_text": option.help,
    }
    if isinstance(option.default, bool):
        return forms.BooleanField(required=False, **field_options)
    if isinstance(option.choices, range):
        return forms.IntegerField(min_value=option.choices[0], max_value=option.choices[-1], **field_options)
    if option.choices:
        return forms.ChoiceField(
            choices=[(choice, choice.replace("_", " ")) for choice in option.choices], **field_options
        )
    return forms.CharField(max_length=300, **field_options)


class GameOptionsForm(forms.Form):
    """The base of a form that has one field per option of `game`. A subclass calls `add_option_fields`."""

    game: Game

    def add_option_fields(self) -> None:
        self.fields |= {f"option_{option.name}": build_option_field(option) for option in self.game.options}

    def get_option_fields(self) -> list[forms.BoundField]:
        return [self[f"option_{option.name}"] for option in self.game.options]

    def get_game_options(self) -> dict[str, Any]:
        """Return the cleaned value of each option, by the option's name."""
        return {option.name: self.cleaned_data[f"option_{option.name}"] for option in self.game.options}


class TableForm(GameOptionsForm):
    visibility = forms.ChoiceField(
        label="Who can watch",
        required=False,
        help_text="Public: anyone, now and in the archive, with the players' names. Unlisted: whoever has the link.",
    )
    anonymous = forms.BooleanField(
        required=False, help_text="Seats are shuffled, nobody is told who is an agent, and everyone guesses at the end."
    )

    def __init__(
        self,
        game: Game,
        size: int,
        user: RequestUser,
        default_agent_name: str,
        query: QueryDict,
        data: QueryDict | None,
    ) -> None:
        """A key of `query` that names a field overrides that field's initial value."""
        super().__init__(data)
        self.game, self.size = game, size
        self.fields["visibility"].choices = get_visibility_choices(user)  # type: ignore[attr-defined]
        agent_choices = [
            (name, format_agent_name(name)) for name in Agent.objects.available_to(user).values_list("name", flat=True)
        ]
        choices = [("People", [(OWN_SEAT, "Me"), (OPEN_SEAT, "Open seat")]), ("Agents", agent_choices)]
        for index in range(size):
            field = forms.ChoiceField(
                label=DEFAULT_SEAT_NAMES[index], choices=choices, initial=default_agent_name if index else OWN_SEAT
            )
            self.fields[f"seat{index}"] = field
        self.add_option_fields()
        self.initial = {
            name: field.widget.value_from_datadict(query, MultiValueDict(), name)
            for name, field in self.fields.items()
            if name in query
        }

    def has_house_rules(self) -> bool:
        return any(str(field.value()) != str(field.field.initial) for field in self.get_option_fields())

    def get_seat_fields(self) -> list[forms.BoundField]:
        return [self[f"seat{index}"] for index in range(self.size)]

    def get_occupant_names(self) -> list[str]:
        return [self.cleaned_data[field.name] for field in self.get_seat_fields()]


def parse_game_parameter(data: QueryDict) -> Game:
    game = GAMES.get(data.get("game", "avalon"))
    if game is None:
        raise Http404
    return game


def parse_size_parameter(game: Game, data: QueryDict) -> int:
    return next((size for size in game.sizes if str(size) == data.get("size")), game.default_size)
