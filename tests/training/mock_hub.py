"""A loopback mock of the Hugging Face hub's upload API: repositories, Git LFS storage and commits."""

import base64
import json
import re
from http.server import ThreadingHTTPServer
from threading import Thread

from tests.agents.helpers import ScriptedRequestHandler

TOKEN = "hf_mock"
COMMIT = "c" * 40


class MockHub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), MockHubRequestHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.visibilities, self.files, self.lfs_objects = {}, {}, {}
        """`files` has each repository's contents by path."""
        Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *exception_info):
        self.shutdown()
        self.server_close()

    def create_repository(self, request):
        repository_id = f"{request['organization'] or 'me'}/{request['name']}"
        response = {"url": f"{self.url}/{repository_id}"}
        if repository_id in self.files:
            return 409, response | {"error": "You already created this model repo"}
        self.visibilities[repository_id], self.files[repository_id] = request["visibility"], {}
        return 200, response

    def apply_commit(self, repository_id, operations):
        files = self.files[repository_id]
        for operation in operations:
            match operation["key"], operation["value"]:
                case "file", {"path": path, "content": content}:
                    files[path] = base64.b64decode(content)
                case "lfsFile", {"path": path, "oid": digest}:
                    files[path] = self.lfs_objects[digest]
                case "deletedFile", {"path": path}:
                    del files[path]
        return 200, {"commitOid": COMMIT, "commitUrl": f"{self.url}/{repository_id}/commit/{COMMIT}"}

    def handle_post(self, path, body):
        if path == "/api/repos/create":
            return self.create_repository(json.loads(body))
        if path == "/api/validate-yaml":
            return 200, {}
        if path.endswith("/preupload/main"):
            modes = {
                item["path"]: "lfs" if item["path"].endswith(".safetensors") else "regular"
                for item in json.loads(body)["files"]
            }
            return 200, {
                "files": [{"path": path, "uploadMode": mode, "shouldIgnore": False} for path, mode in modes.items()]
            }
        if path.endswith("/info/lfs/objects/batch"):
            objects = json.loads(body)["objects"]
            return 200, {
                "objects": [
                    item | {"actions": {"upload": {"href": f"{self.url}/lfs/{item['oid']}"}}} for item in objects
                ]
            }
        return self.apply_commit(
            re.fullmatch("/api/models/(.*)/commit/main", path)[1], map(json.loads, body.splitlines())
        )


class MockHubRequestHandler(ScriptedRequestHandler):
    def read_body(self):
        return self.rfile.read(int(self.headers["Content-Length"]))

    def do_GET(self):
        files = self.server.files[re.match("/api/models/(.*)/tree/main", self.path)[1]]
        self.send_json(
            200, [{"type": "file", "path": path, "size": len(data), "oid": "0"} for path, data in files.items()]
        )

    def do_PUT(self):
        self.server.lfs_objects[self.path.removeprefix("/lfs/")] = self.read_body()
        self.send_json(200, {})

    def do_POST(self):
        body = self.read_body()
        if self.headers["Authorization"] == f"Bearer {TOKEN}":
            self.send_json(*self.server.handle_post(self.path, body))
        else:
            self.send_json(401, {"error": "Invalid credentials"})
