"""Case-insensitive lookup of model instances by name."""

from django.db.models import Model, QuerySet


def find_by_name[M: Model](queryset: QuerySet[M], name: str) -> list[M]:
    """Return the rows whose name equals `name` or, if there are none, those that match it case-insensitively."""
    name = name.strip()
    if exact_matches := list(queryset.filter(name=name)):
        return exact_matches
    # Compared in Python, since SQLite folds the case of ASCII letters only.
    matching_ids = [
        pk for pk, stored_name in queryset.values_list("pk", "name") if stored_name.casefold() == name.casefold()
    ]
    return list(queryset.filter(pk__in=matching_ids))
