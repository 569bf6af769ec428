"""The command line: `parlour X` runs `manage.py X`. The overview is printed without loading Django, for speed."""

import gc
import os
import sys
lazy from importlib.metadata import version

lazy from django.core.management import BaseCommand, ManagementUtility

COMMAND_SUMMARIES = {
    "up": "Start the site and its workers",
    "agent": "Add, list or try agents",
    "play": "Play games between agents and store them",
    "show": "Print the transcript of a match",
    "claims": "Print the claims that a message makes",
    "import": "Replay game logs through the engine and store them",
    "export": "Write a collection as JSON Lines, chat messages or Parquet tables",
    "experiment": "Run an experiment and print its report",
    "intervene": "Edit the messages of a collection, and print the effects",
    "report": "Print a report on a collection",
    "train": "Run a training recipe",
    "checkpoint": "Merge a checkpoint into its base model, or push it to a hub",
    "study": "Create a rating study, or analyse one or a ratings file",
    "serve": "Start vLLM for a model",
    "load": "Load a checkpoint into a running vLLM",
    "bench": "Measure Parlour's speed, or compare it with a peer's",
    "plugins": "List the installed plugins, and why any fails to load",
    "doctor": "Say what is missing, and how to mend it",
    "backup": "Save the database and the checkpoints to one file",
    "restore": "Load a backup, on SQLite or on Postgres",
    "web": "Run one web process",
    "worker": "Run a worker for one queue",
    "clock": "Run the process that watches deadlines",
}


def main() -> None:
    if sys.argv[1:] in ([], ["-h"], ["--help"]):
        print("usage: parlour COMMAND [options]\n")
        print("\n".join(f"  {name:<12}{summary}" for name, summary in COMMAND_SUMMARIES.items()))
        print("\n`parlour COMMAND --help` describes one. `parlour help` adds Django's own commands.")
        return
    if sys.argv[1:] in (["--version"], ["version"]):  # Django would print its own version.
        print(version("parlour"))
        return
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "parlour.settings")
    # Start-up creates little garbage, yet collections at start-up and exit take a third of a short command's time.
    gc.disable()

    class ParlourManagementUtility(ManagementUtility):
        def fetch_command(self, subcommand: str) -> BaseCommand:
            command = super().fetch_command(subcommand)
            gc.freeze()
            gc.enable()
            if subcommand == "export":  # A record is thousands of small objects, freed by reference counting.
                gc.set_threshold(50_000)
            return command

    try:
        ParlourManagementUtility(["parlour", *sys.argv[1:]]).execute()
    except KeyboardInterrupt:
        print("Stopped.", file=sys.stderr)
        sys.exit(130)
