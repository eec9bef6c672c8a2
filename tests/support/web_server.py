"""A web server on loopback that serves files from memory and misbehaves on request."""

import hashlib
import re
import socket
import struct
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def do_GET(self):
        server = self.server
        with server.lock:
            fault = server.faults.pop(0) if server.faults else server.lasting_fault
            server.active += 1
            server.most_active = max(server.most_active, server.active)
        time.sleep(server.delay)
        with server.lock:
            server.active -= 1
        try:
            self.answer(server.files.get(self.path.partition("?")[0][1:]), fault)
        except ConnectionError:
            self.close_connection = True

    def answer(self, data, fault):
        if fault == "reset":
            return self.reset()
        if isinstance(fault, int) or data is None:
            return self.send(fault or 404, {}, b"")
        headers = {"ETag": hashlib.md5(data[:64] + data[-64:]).hexdigest()}
        asked = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        if not asked or self.server.ignores_ranges or fault == "whole":
            return self.send(200, headers, data, fault)
        start, end = int(asked[1]), min(int(asked[2]) + 1, len(data))
        if start >= len(data):
            return self.send(416, headers, b"")
        if fault == "short":
            end = start + (end - start + 1) // 2
        elif fault == "shifted":
            start = 0
        headers["Content-Range"] = f"bytes {start}-{end - 1}/{len(data)}"
        return self.send(206, headers, data[start:end], fault)

    def send(self, status, headers, body, fault=None):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, value)
        self.end_headers()
        with self.server.lock:
            self.server.bytes_sent += len(body)
        self.wfile.write(body[: len(body) // 2] if fault == "cut" else body)
        self.close_connection = fault == "cut"

    def reset(self):
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.close_connection = True


class WebServer(ThreadingHTTPServer):
    """`faults` are used up one a request: None, a status, reset, cut, short, shifted or whole."""

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.lock = threading.Lock()
        self.files = {}
        self.faults = []
        self.lasting_fault = None
        self.ignores_ranges = False
        self.delay = self.active = self.most_active = self.bytes_sent = 0

    def handle_error(self, request, address):
        pass

    def add(self, name, data):
        self.files[name] = data
        return f"http://127.0.0.1:{self.server_port}/{name}"


@contextmanager
def serving(server):
    thread = threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True)
    thread.start()
    try:
        yield server
    finally:
        server.shutdown()
        server.server_close()
        thread.join()
