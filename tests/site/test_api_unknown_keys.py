"""Every API endpoint rejects a key that it would otherwise ignore."""

import re

import pytest
from drf_spectacular.generators import SchemaGenerator

from parlour.agents.models import Agent


def test_every_endpoint_rejects_unknown_key(admin_client):
    paths = SchemaGenerator().get_schema(public=True)["paths"]
    endpoints = [(method, path) for path in paths for method in paths[path] if method in ("post", "put", "patch")]
    assert len(endpoints) > 20
    for method, path in endpoints:
        send_request = getattr(admin_client, method)
        response = send_request(re.sub(r"{\w+}", "1", path), {"misspelt": 1}, content_type="application/json")
        assert response.status_code == 400, path
        assert list(response.json()) == ["misspelt"], path


@pytest.mark.parametrize("key", ["abuot", "kind"])
def test_unknown_or_read_only_key_stores_nothing(admin_client, key):
    body = {"name": "second", "copy_of": "strong", key: "text"}
    response = admin_client.post("/api/v1/agents/", body, content_type="application/json")
    assert "Accepted keys: name, about" in response.json()[key][0]
    assert not Agent.objects.filter(name="second").exists()


def test_permission_is_checked_before_keys(client, db):
    response = client.post("/api/v1/experiments/", {"misspelt": 1}, content_type="application/json")
    assert response.status_code == 401
