"""moto's S3 on loopback, with faults as in `hub_standin`, and a log of its requests."""

import socket
import threading
from datetime import timedelta
from io import BytesIO
from typing import NamedTuple

from faults_by_request import Faults
from moto.core import DEFAULT_ACCOUNT_ID
from moto.moto_server.werkzeug_app import create_backend_app
from moto.s3.models import s3_backends
from werkzeug import Request, Response
from werkzeug.serving import WSGIRequestHandler, make_server

BUCKET = "team"


class Logged(NamedTuple):
    method: str
    path: str
    status: int
    key_id: str


class _Quiet(WSGIRequestHandler):
    def log(self, *arguments):
        pass


class S3(Faults):
    def __init__(self):
        self._app = create_backend_app("s3")
        # moto checks a condition and writes in two steps.
        self._lock = threading.Lock()
        self._server = make_server("127.0.0.1", 0, self._serve, True, request_handler=_Quiet)
        self.variables = {
            "AWS_ACCESS_KEY_ID": "AKIATESTKEY",
            "AWS_SECRET_ACCESS_KEY": "test-secret-key",
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self._server.server_port}",
        }

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._server.shutdown()
        self._server.server_close()
        s3_backends.reset()

    def reset(self):
        self.faults, self.log, self.ignored_headers = [], [], []
        # Called with each request's method, path and key id, as the request waits.
        self.on_request = lambda *_: None
        s3_backends.reset()
        self._backend = s3_backends[DEFAULT_ACCOUNT_ID]["aws"]
        self._backend.create_bucket(BUCKET, "us-east-1")

    def objects(self, prefix="cfd/"):
        with self._lock:
            keys = self._backend.get_bucket(BUCKET).keys
            return {k.removeprefix(prefix): keys[k].value for k in keys if k.startswith(prefix)}

    def put(self, path, data):
        self._backend.put_object(BUCKET, f"cfd/{path}", data)

    def delete(self, path):
        self._backend.delete_object(BUCKET, f"cfd/{path}")

    def let_days_pass(self, days):
        keys = self._backend.get_bucket(BUCKET).keys
        for name in list(keys):
            keys[name].last_modified -= timedelta(days=days)

    def requests(self, method, suffix=""):
        return [sent for sent in self.log if sent.method == method and sent.path.endswith(suffix)]

    def _serve(self, environ, start_response):
        request = Request(environ)
        body = request.get_data()
        key_id = request.headers.get("Authorization", "").partition("=")[2].partition("/")[0]
        self.on_request(request.method, request.path, key_id)
        with self._lock:
            fault = self.take_fault(request.method, request.path)
        if fault.get("then"):
            fault["then"]()
        if fault.get("corrupt"):
            body = bytes([body[0] ^ 0xFF]) + body[1:]
        is_spoilt = fault.get("status") or fault.get("drop")
        with self._lock:
            if not is_spoilt or fault["after"]:
                response = self._ask_moto(request, body)
            if is_spoilt:
                # As S3 does, it quotes the request's credentials.
                said = f"<Code>{fault['message']}</Code><S>{request.headers['Authorization']}</S>"
                response = Response(f"<Error>{said}</Error>", fault["status"] or 500)
            self.log.append(Logged(request.method, request.path, response.status_code, key_id))
        if fault.get("drop"):
            environ["werkzeug.socket"].shutdown(socket.SHUT_RDWR)
        return response(environ, start_response)

    def _ask_moto(self, request, body):
        ignored = {f"HTTP_{name.upper().replace('-', '_')}" for name in self.ignored_headers}
        environ = {key: value for key, value in request.environ.items() if key not in ignored}
        del environ["werkzeug.request"]
        return Response.from_app(self._app, environ | {"wsgi.input": BytesIO(body)}, buffered=True)
