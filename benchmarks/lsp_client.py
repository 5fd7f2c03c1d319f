"""Just enough of an editor to time a language server's answers."""

import json
import subprocess
from pathlib import Path
from typing import Any


class Client:
    """It holds one document open in a server that was started with pipes."""

    def __init__(self, server: subprocess.Popen[bytes], path: Path) -> None:
        self._server, self._uri, self._version = server, path.absolute().as_uri(), 1
        self._request("initialize", {"capabilities": {}})
        self._send(method="initialized", params={})

    def open(self, text: str) -> list[dict[str, Any]]:
        item = {**self._document(), "languageId": "python", "text": text}
        self._send(method="textDocument/didOpen", params={"textDocument": item})
        return self._diagnostics()

    def change(self, text: str) -> list[dict[str, Any]]:
        """The first diagnostics that are published for the new text."""
        self._version += 1
        params = {"textDocument": self._document(), "contentChanges": [{"text": text}]}
        self._send(method="textDocument/didChange", params=params)
        return self._diagnostics()

    def leave(self) -> None:
        self._request("shutdown", None)
        self._send(method="exit")

    def _document(self) -> dict[str, Any]:
        return {"uri": self._uri, "version": self._version}

    def _diagnostics(self) -> list[dict[str, Any]]:
        while True:
            params = self._receive().get("params") or {}
            if "diagnostics" in params and params.get("version") == self._version:
                return params["diagnostics"]

    def _request(self, method: str, params: object) -> None:
        self._send(id=method, method=method, params=params)
        while self._receive().get("id") != method:
            pass

    def _send(self, **message: object) -> None:
        body = json.dumps({"jsonrpc": "2.0", **message}).encode()
        self._server.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        self._server.stdin.flush()

    def _receive(self) -> dict[str, Any]:
        headers = {}
        while line := self._server.stdout.readline().strip():
            name, _, value = line.partition(b":")
            headers[name.lower()] = value
        if not headers:
            raise EOFError("the language server has ended")
        return json.loads(self._server.stdout.read(int(headers[b"content-length"])))
