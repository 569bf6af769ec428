"""`parlour up`: run the web server, the workers and the scheduler under a supervisor."""

import secrets
from typing import Any

from django.conf import settings
from django.core.management import CommandError, CommandParser
from django.db import connection

from parlour.accounts.models import User
from parlour.core.base_command import ParlourCommand
from parlour.core.signals import site_started
from parlour.live.lobby import get_or_create_demo_table
from parlour.operations.deployment_checks import require_secure_settings
from parlour.operations.ports import LOOPBACK, is_port_listening
from parlour.operations.supervisor import Supervisor


def ensure_admin_user() -> str:
    """Create an admin if none exists, and return login instructions."""
    if admin := User.objects.filter(is_superuser=True).first():
        return f"Lost the admin password? Run: parlour changepassword {admin.username}"
    username = "admin" if not User.objects.filter(username="admin").exists() else f"admin-{secrets.token_hex(2)}"
    password = secrets.token_urlsafe(12)
    User.objects.create_superuser(username, password=password)
    return f"First admin login, shown only this once:\n  username: {username}\n  password: {password}"


class Command(ParlourCommand):
    help = "Start the site, its workers and its scheduler on this machine. Ctrl-C stops them all."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--port", type=int, default=8000)

    def run(self, **options: Any) -> None:
        require_secure_settings(LOOPBACK)
        port = options["port"]
        if not 0 < port < 65536:
            raise CommandError("The port must be from 1 to 65535.")
        if is_port_listening(port):
            raise CommandError(f"Port {port} is in use. Choose another: parlour up --port {port + 1}")
        supervisor = Supervisor()
        try:
            # Start the processes that the home page needs first.
            supervisor.start_processes([("web", f"--port={port}"), ("worker", "live"), ("clock",)])
            get_or_create_demo_table()
            while not is_port_listening(port):
                if supervisor.list_exited_commands():
                    raise CommandError("The site could not start; the cause is above.")
                if supervisor.stop_event.wait(0.05):
                    return
            print(
                f"Parlour is at http://{LOOPBACK}:{port}/\nData is in {settings.HOME}\n{ensure_admin_user()}",
                flush=True,
            )
            supervisor.start_processes(("worker", queue) for queue in ("models", "batch", "train"))
            site_started.send(self)
            connection.close()
            supervisor.monitor_processes()
        finally:
            supervisor.stop_processes()
