"""The site's form renderer and the sign-up form."""

from typing import Any

from django import forms
from django.contrib.auth import forms as auth
from django.forms.renderers import TemplatesSetting

from parlour.accounts.models import User
from parlour.agents.models import Agent


class SiteFormRenderer(TemplatesSetting):
    """Renders `{{ form }}` and `{{ field.as_field_group }}` with the site's templates."""

    form_template_name = "site/form.html"
    field_template_name = "site/field.html"


class SignupForm(auth.UserCreationForm):
    class Meta:
        model = User
        fields = ["username"]
        field_classes = {"username": auth.UsernameField}  # Validates the normalized name, as it is stored.
        help_texts = {"username": "Other players see this. Letters, digits and @ . + - _ only."}

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.initial["username"] = ""
        self.fields["password1"].help_text = "At least 8 characters, and not a common one."
        self.fields["password2"].help_text = ""
        self.instance.is_guest = False

    def clean_username(self) -> str:
        """Reject reserved labels and agent names, since tables and the archive identify players only by name."""
        name = self.cleaned_data["username"].lower()
        if name in ("guest", "you", "away") or Agent.objects.filter(name=name).exists():
            raise forms.ValidationError("That name means something else at a table. Choose another.")
        return super().clean_username()
