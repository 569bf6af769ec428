"""Template filters that format statistics, and the `open_demo` tag."""

from django import template

from parlour_evaluation.stats import formatting
from parlour_evaluation.studies.judge_overlap import describe_judge_overlap
from parlour_evaluation.studies.models import Study

register = template.Library()
register.filter("plain", formatting.format_decimal)
register.filter("judge_warning", describe_judge_overlap)


@register.filter("duration")
def format_duration(seconds: float | None) -> str:
    if not isinstance(seconds, int | float):
        return formatting.MISSING_VALUE_TEXT
    return f"{seconds:.0f} s" if seconds < 90 else f"{seconds / 60:.1f} min"


@register.simple_tag(name="open_demo")
def get_open_demo_study() -> Study | None:
    return Study.objects.filter(demo=True, state=Study.State.OPEN, link_open=True).first()
