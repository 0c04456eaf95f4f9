"""Web servers on loopback that log their requests and fail on demand."""

import http.client
import re
import socket
import ssl
import threading
import zlib
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import unquote


class Request(NamedTuple):
    method: str
    path: str
    headers: dict
    body: bytes


@dataclass
class Fault:
    """What happens to the next `times` requests whose method and path match."""

    pattern: str
    times: int = 1
    status: int | None = None
    body: bytes = b""
    headers: dict = field(default_factory=dict)
    cut_after: int | None = None
    """Only a response longer than this counts, and is cut there."""
    then: Callable[[], object] | None = None


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def setup(self):
        super().setup()
        self.server.connections.append(self.client_address)

    def respond(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(self.command, self.path, headers, body)
        self.server.requests.append(request._replace(body=b""))
        if fault := self.server.take_fault(request, lambda fault: fault.cut_after is None):
            if not fault.status:
                return self.send(*self.server.answer(request))
            return self.send(fault.status, fault.headers, fault.body)
        status, headers, body = self.server.answer(request)
        fault = self.server.take_fault(
            request, lambda fault: (fault.cut_after or len(body)) < len(body)
        )
        return self.send(status, headers, body, fault and fault.cut_after)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = respond

    def send(self, status, headers, body, cut_after=None):
        self.send_response_only(status)
        if self.command != "HEAD":
            self.server.sent.append(len(body[:cut_after]))
        if "transfer-encoding" in headers:
            body = b"%x\r\n%s\r\n0\r\n\r\n" % (len(body), body)
        else:
            headers = {"content-length": len(body), **headers}
        for name, value in headers.items():
            self.send_header(name.title(), value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body[:cut_after])
        if cut_after:
            self.close_connection = True
            self.connection.shutdown(socket.SHUT_RDWR)

    def log_message(self, *arguments):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.host = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.host}"
        self.requests = []
        self.connections = []
        self.sent = []
        """The size of each response's body."""
        self.faults = []
        self._lock = threading.Lock()

    def with_tls(self, authority):
        """`authority` is a trustme.CA."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert("127.0.0.1").configure_cert(context)
        self.socket = context.wrap_socket(self.socket, True, do_handshake_on_connect=False)
        self.url = f"https://{self.host}"
        return self

    def take_fault(self, request, applies):
        with self._lock:
            for fault in self.faults:
                if (
                    fault.times
                    and re.search(fault.pattern, f"{request.method} {request.path}")
                    and applies(fault)
                ):
                    fault.times -= 1
                    if fault.then:
                        fault.then()
                    return fault
        return None

    def handle_error(self, request, address):
        """Clients hang up when they have read enough."""

    @contextmanager
    def running(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield self
        finally:
            self.shutdown()
            self.server_close()


class FileServer(Server):
    def __init__(self):
        super().__init__()
        self.files = {}
        self.redirects = {}
        self.ranges = self.versions = self.lengths = True
        self.admits = lambda request: True

    def answer(self, request):
        name = unquote(request.path.partition("?")[0][1:])
        if not self.admits(request):
            return 403, {}, b""
        if name in self.redirects:
            return 302, {"location": self.redirects[name]}, b""
        if name not in self.files:
            return 404, {}, b""
        data = self.files[name]
        headers = {"etag": f'"{zlib.crc32(data)}"'} if self.versions else {}
        if not self.lengths:
            return 200, {**headers, "transfer-encoding": "chunked"}, data
        wanted = re.fullmatch(r"bytes=(\d+)-(\d*)", request.headers.get("range", ""))
        if not (wanted and self.ranges):
            return 200, headers, data
        start = int(wanted[1])
        part = data[start : int(wanted[2] or len(data)) + 1]
        if not part:
            return 416, {}, b""
        headers["content-range"] = f"bytes {start}-{start + len(part) - 1}/{len(data)}"
        return 206, headers, part


class Proxy(Server):
    """Stands before another server on loopback."""

    def __init__(self, port):
        super().__init__()
        self.port = port

    def answer(self, request):
        connection = http.client.HTTPConnection("127.0.0.1", self.port)
        try:
            connection.request(request.method, request.path, request.body, request.headers)
            response = connection.getresponse()
            headers = {name.lower(): value for name, value in response.getheaders()}
            for name in ("connection", "transfer-encoding"):
                headers.pop(name, None)
            return response.status, headers, response.read()
        finally:
            connection.close()
