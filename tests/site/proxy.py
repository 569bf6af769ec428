"""docker/Caddyfile in front of the Compose file's commands, all on loopback."""

import os
import shutil
import socket
import ssl
import threading
from socketserver import BaseRequestHandler, UDPServer

import httpx2
import pytest
import yaml

from parlour.operations.ports import LOOPBACK, find_free_port, is_port_listening
from tests.processes import COMPOSE_PATH, ClusterSite, ManagedProcess, wait_until


class FakeDnsHandler(BaseRequestHandler):
    """A fake of Docker's DNS server, which returns one A record per web process."""

    def handle(self):
        query, listener = self.request
        self.server.site.dns_lookup_count += 1
        question = query[12 : query.index(0, 12) + 5]
        hosts = [host for host, _ in self.server.site.web_addresses] if question.endswith(b"\0\1\0\1") else []
        records = [bytes.fromhex("c00c 0001 0001 00000000 0004") + socket.inet_aton(host) for host in hosts]
        header = query[:2] + bytes.fromhex(f"8580 0001 {len(records):04x} 0000 0000")
        listener.sendto(b"".join([header, question, *records]), self.client_address)


class ProxiedClusterSite(ClusterSite):
    """A cluster behind Caddy with a self-signed certificate. Web processes share a port and have distinct IPs."""

    def __init__(self, home, **env):
        if not shutil.which("caddy"):
            pytest.skip("Caddy is not installed")
        super().__init__(home, **env)
        self.web_addresses = [(host, self.web_addresses[1][1]) for host in ("127.0.1.1", "127.0.1.2")]
        self.url = self.other_url = f"https://localhost:{self.port}"
        self.plain_port, self.dns_lookup_count = find_free_port(), 0
        trusted_addresses = yaml.safe_load(COMPOSE_PATH.read_text())["x-parlour"]["environment"]["FORWARDED_ALLOW_IPS"]
        self.env |= {"PARLOUR_URL": self.url, "FORWARDED_ALLOW_IPS": trusted_addresses}

    def build_caddyfile(self, dns_port):
        text = (COMPOSE_PATH.parent / "Caddyfile").read_text()
        options = f"admin off\nskip_install_trust\ndefault_bind {LOOPBACK}\nhttp_port {self.plain_port}"
        replacements = {
            "servers {": f"{options}\nservers {{",
            "reverse_proxy {": "tls internal\nreverse_proxy {",
            "web 8000 {": f"web. {self.web_addresses[0][1]} {{\nresolvers {LOOPBACK}:{dns_port}",
        }
        for old, new in replacements.items():
            assert old in text
            text = text.replace(old, new)
        return text

    def __enter__(self):
        super().__enter__()
        with self.stack as stack:
            dns_server = stack.enter_context(UDPServer((LOOPBACK, 0), FakeDnsHandler))
            dns_server.site = self
            threading.Thread(target=dns_server.serve_forever).start()
            stack.callback(dns_server.shutdown)
            (config_path := self.home / "Caddyfile").write_text(self.build_caddyfile(dns_server.server_address[1]))
            env = os.environ | dict.fromkeys(["XDG_DATA_HOME", "XDG_CONFIG_HOME"], str(self.home))
            log = stack.enter_context((self.home / "caddy.log").open("a"))
            command = ["caddy", "run", "--config", config_path]
            caddy = ManagedProcess(
                command, lambda: is_port_listening(self.port), env=env | {"PARLOUR_URL": self.url}, stderr=log
            )
            self.programs["proxy"] = stack.enter_context(caddy)
            wait_until(lambda: "certificate obtained" in (self.home / "caddy.log").read_text())
            self.ssl_context = ssl.create_default_context(cafile=self.home / "caddy/pki/authorities/local/root.crt")
            self.stack = stack.pop_all()
        return self

    def create_client(self, address=LOOPBACK, **options):
        """Return an HTTPS client whose source IP is the loopback `address`."""
        transport = httpx2.HTTPTransport(verify=self.ssl_context, local_address=address)
        return httpx2.Client(base_url=self.url, transport=transport, trust_env=False, timeout=60, **options)
