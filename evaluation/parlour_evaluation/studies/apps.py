"""App configuration, which connects the studies app's signal receivers."""

from django.apps import AppConfig


class StudiesConfig(AppConfig):
    name = "parlour_evaluation.studies"

    def ready(self) -> None:
        from parlour.core.signals import pre_publish, site_started
        from parlour.live.signals import pace_deadline_missed, pre_model_message
        from parlour_evaluation.studies.demo import create_demo_study
        from parlour_evaluation.studies.interactive import redact_model_names
        from parlour_evaluation.studies.pace import extend_step_time_limit
        from parlour_evaluation.studies.receivers import block_publishing_rated_matches

        site_started.connect(create_demo_study)
        pre_publish.connect(block_publishing_rated_matches)
        pace_deadline_missed.connect(extend_step_time_limit)
        pre_model_message.connect(redact_model_names)
