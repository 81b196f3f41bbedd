"""A real server with its API on free ports, and clients for both of them."""

import http.client
import json
from contextlib import closing

import msgpack

from tests.support.server import Sidecar, free_port


class RpcError(Exception):
    pass


class ApiServer(Sidecar):
    """The config's `api` section is given the ports."""

    def __init__(self, folder, config=None, **options):
        self.api_port, self.rpc_port = free_port(), free_port()
        self.url = f"http://127.0.0.1:{self.api_port}"
        super().__init__(folder, config or {}, **options)

    def configure(self, config):
        ports = {"port": self.api_port, "rpc_port": self.rpc_port}
        super().configure(config | {"api": ports | config.get("api", {})})

    def request(self, method, path, body=None, headers=None, port=None):
        """Returns the status and the body."""
        with closing(
            http.client.HTTPConnection("127.0.0.1", port or self.api_port, timeout=20)
        ) as connection:
            connection.request(method, path, body, headers or {})
            response = connection.getresponse()
            return response.status, response.read()

    def json(self, method, path, arguments=None, status=200):
        found, body = self.request(method, path, None if arguments is None else json.dumps(arguments))
        assert found == status, body
        return json.loads(body)

    def rpc(self, method, *arguments):
        call = msgpack.packb([0, 7, method, arguments])
        status, body = self.request(
            "POST", "/", call, {"Content-Type": "application/x-msgpack"}, self.rpc_port
        )
        assert status == 200, body
        kind, serial, error, result = msgpack.unpackb(body)
        assert (kind, serial) == (1, 7)
        if error:
            raise RpcError(f"{error}: {result}")
        return result
