"""URL patterns for the researcher and rater pages of studies."""

from django.urls import path

from parlour_evaluation.studies import rater_views, results_views, upload_views, views

urlpatterns = [
    path("studies/", views.list_studies, name="studies"),
    path("studies/new/", views.show_study_form, name="study-new"),
    path("studies/analyze/", upload_views.analyze_upload, name="study-upload"),
    path("studies/<int:pk>/", views.show_study, name="study"),
    path("studies/<int:pk>/pairing/", views.poll_pairing_progress, name="study-pairing"),
    path("studies/<int:pk>/plan/", views.set_plan, name="study-plan"),
    path("studies/<int:pk>/recruiting/", views.set_recruiting, name="study-recruiting"),
    path("studies/<int:pk>/wording/", views.edit_wording, name="study-wording"),
    path("studies/<int:pk>/design.json", views.download_design, name="study-design"),
    path("studies/<int:pk>/invite/", views.invite_raters, name="study-invite"),
    path("studies/<int:pk>/exclude/<int:rater>/", views.exclude_rater, name="study-exclude"),
    path("studies/<int:pk>/reinstate/<int:rater>/", views.reinstate_rater, name="study-reinstate"),
    path("studies/<int:pk>/models/", views.add_model_rater, name="study-models"),
    path("studies/<int:pk>/model-runs/", views.list_model_runs, name="study-model-runs"),
    path("studies/<int:pk>/preview/<slug:step>/", views.preview_rater_page, name="study-preview"),
    path("studies/<int:pk>/results/", results_views.show_results, name="study-results"),
    path("studies/<int:pk>/files/<str:name>", results_views.download_study_file, name="study-file"),
    path("studies/<int:pk>/<slug:action>/", views.handle_study_action, name="study-act"),
    path("join/<slug:link>/", rater_views.join_study, name="study-join"),
    path("rate/<slug:token>/", rater_views.dispatch_rater_stage, name="rate"),
    path("rate/<slug:token>/draft/", rater_views.save_draft, name="rate-draft"),
    path("rate/<slug:token>/heartbeat/", rater_views.record_heartbeat, name="rate-heartbeat"),
    path("rate/<slug:token>/withdraw/", rater_views.withdraw_rater, name="rate-withdraw"),
]
