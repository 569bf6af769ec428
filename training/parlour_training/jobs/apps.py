"""Django app configuration for training jobs."""

from django.apps import AppConfig


class TrainingConfig(AppConfig):
    name = "parlour_training.jobs"
    label = "training"
