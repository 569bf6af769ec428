"""The languages of raters' pages: English, and each one with a compiled message catalogue."""

from pathlib import Path

from django.conf import settings
from django.utils.translation import to_language

from parlour_games.engine import InvalidInputError

SHIPPED_LOCALE_DIRECTORY = Path(__file__).parent / "locale"


def list_catalogue_languages(directory: Path) -> list[str]:
    return sorted(to_language(path.parts[-3]) for path in directory.glob("*/LC_MESSAGES/django.mo"))


def is_machine_translated(language: str) -> bool:
    """Return whether `language` uses a shipped catalogue, which a model wrote, and none from `LOCALE_PATHS`."""
    has_own_catalogue = any(language in list_catalogue_languages(Path(path)) for path in settings.LOCALE_PATHS)
    return not has_own_catalogue and language in list_catalogue_languages(SHIPPED_LOCALE_DIRECTORY)


def get_language_choices() -> dict[str, str]:
    """Return the English name of each available language, by code."""
    directories, names = (SHIPPED_LOCALE_DIRECTORY, *map(Path, settings.LOCALE_PATHS)), dict(settings.LANGUAGES)
    codes = ["en", *(code for directory in directories for code in list_catalogue_languages(directory))]
    return {code: names.get(code, code) + " (machine-translated)" * is_machine_translated(code) for code in codes}


def check_language(language: str) -> None:
    """Raise InvalidInputError if `language` has no catalogue."""
    if language not in (choices := get_language_choices()):
        raise InvalidInputError(
            f"language: there is no translation for {language!r}. Choose from: {', '.join(choices)}."
        )
