"""Sends a request that the user's S3 client has built and signed again, for another range.

Building it and parsing its answer cost botocore several times what the transfer does. A signature
need not cover `Range`, so one serves a whole object. Unlike a presigned URL, it keeps all that the
client puts in headers, and the region that a redirect taught it, and no URL holds a secret.
"""

import copy
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any
from weakref import WeakSet

_SECONDS = 120
"""AWS accepts a signature for five minutes or more, and botocore renews credentials ten early."""
_SENDING = "before-send.s3.GetObject"

_watched: WeakSet[Any] = WeakSet()


class SignedRequest:
    def __init__(self, client: Any) -> None:
        self.client = client
        self.has_served = False
        self._made = time.time()  # The monotonic clock stands still while a machine sleeps.
        self._range: str | None = None
        self._request: Any = None

    @contextmanager
    def recording(self) -> Iterator[None]:
        """Keeps the last `GetObject` that the client sends for this block."""
        if self.client not in _watched:
            _watched.add(self.client)
            self.client.meta.events.register("before-sign.s3.GetObject", _hide_range)
            self.client.meta.events.register_first(_SENDING, _show_range)
        token = _recording.set(self)
        try:
            yield
        finally:
            _recording.reset(token)

    def suits(self, client: Any) -> bool:
        is_fresh = 0 <= time.time() - self._made < _SECONDS
        return is_fresh and client is self.client and self._request is not None

    async def send(self, byte_range: str) -> Any:
        """botocore's raw response, over the client's connections, proxies and TLS settings."""
        request = copy.copy(self._request)
        request.headers = request.headers.copy()
        request.headers["Range"] = byte_range
        # Rate limiters wait in this event, and stand-ins for S3 answer in it.
        for _, response in await self.client.meta.events.emit(_SENDING, request=request):
            if response is not None:
                return response
        return await self.client._endpoint.http_session.send(request)


_recording: ContextVar[SignedRequest | None] = ContextVar("recording", default=None)


def _hide_range(request: Any, **_: Any) -> None:
    if (signed := _recording.get()) and "Range" in request.headers:
        signed._range = request.headers["Range"]
        del request.headers["Range"]


def _show_range(request: Any, **_: Any) -> None:
    if (signed := _recording.get()) and signed._range:
        request.headers["Range"] = signed._range
        signed._request = request
