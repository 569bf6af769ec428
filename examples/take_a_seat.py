"""Play a game of Avalon through the API, as a visitor or as the account whose token is in PARLOUR_TOKEN.

Usage: python take_a_seat.py http://127.0.0.1:8000
"""

import os
import random
import sys
import time

import httpx2

if len(sys.argv) != 2:
    sys.exit(__doc__)


def call_api(method, path, **kwargs):
    try:
        response = client.request(method, path, **kwargs)
    except httpx2.TransportError as error:
        sys.exit(f"Cannot reach {sys.argv[1]}: {error}")
    if not response.is_success and response.status_code != 409:  # 409: the step ended before the answer arrived.
        sys.exit(f"{method} {response.url} returned {response.status_code}: {response.text[:200]}")
    return response.json()


def choose_move(schema):
    if schema["type"] == "array":
        return random.sample(schema["items"]["enum"], schema["minItems"])
    return random.choice(schema["enum"]) if "enum" in schema else "I have nothing to hide."


client = httpx2.Client(base_url=f"{sys.argv[1].rstrip('/')}/api/v1/", timeout=60)
token = os.environ.get("PARLOUR_TOKEN") or call_api("POST", "tokens/", json={})["token"]
client.headers["Authorization"] = f"Token {token}"

table = call_api("POST", "tables/", json={"game": "avalon", "seats": ["@me", *["strong"] * 4]})
code, cursor = table["code"], 0
while table["state"] == "live":
    if ask := table["ask"]:
        call_api("POST", f"tables/{code}/answer/", json={"step": ask["step"], "move": choose_move(ask["schema"])})
    time.sleep(0.2)
    table = call_api("GET", f"tables/{code}/")
    page = call_api("GET", f"matches/{code}/events/", params={"after": cursor})
    for event in page["events"]:
        print(f"{event['data']['seat']}: {event['text']}" if event["kind"] == "Said" else event["text"])
    cursor = page["cursor"]
