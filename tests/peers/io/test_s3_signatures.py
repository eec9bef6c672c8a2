"""A signature serves many ranges. MinIO checks each, behind a server that logs and refuses."""

import errno
import uuid
from datetime import datetime, timedelta, timezone

import fsspec
import pytest
from aiobotocore.credentials import AioRefreshableCredentials
from support.stores import S3, minio
from support.web_server import serving

from feedline.io import settings
from feedline.io.files import open_file, s3_signatures
from feedline.io.files.clients import locate
from feedline.io.files.scattered import Range, read_scattered

DATA = bytes(range(200))


class Watched(S3):
    def answer(self, request, path, query, body):
        if "Range" in request.headers:
            self.seen.append((request.path, request.headers))
            if status := self.refusal(request.headers):
                return "read", status, {}, b""
        request.path = request.path.removeprefix("http://127.0.0.1:9")  # As a proxy.
        if "X-Amz-Server-Side-Encryption-Customer-Key" in request.headers:  # MinIO wants TLS.
            return "read", 206, {"Content-Range": "bytes 0-0/200"}, b"\0"
        return super().answer(request, path, query, body)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with minio(tmp_path_factory.mktemp("minio")) as port, serving(Watched(port)) as server:
        server.client().mkdir("bucket")
        yield server


@pytest.fixture
def store(server, monkeypatch):
    server.seen, server.refusal, server.built = [], lambda headers: None, []
    monkeypatch.setattr(settings, "retry_pauses", (0,))

    def opened(name="a b+é%41", **options):
        """With a client of its own, whose every `GetObject` is counted."""
        url = server.put(name, DATA)
        config = {"user_agent_extra": uuid.uuid4().hex, **options.pop("config_kwargs", {})}
        options = server.settings[1] | {"config_kwargs": config} | options
        monkeypatch.setitem(fsspec.config.conf, "s3", options)
        events = locate(url)[0].s3.meta.events
        events.register("before-call.s3.GetObject", lambda **_: server.built.append(1))
        return open_file(url)

    server.opened = opened
    return server


def read_thrice(file):
    assert [file.read(at, 5) for at in (7, 0, 198)] == [DATA[7:12], DATA[:5], DATA[198:]]


@pytest.mark.parametrize("pays", [False, True])
def test_the_client_builds_only_the_first_request(store, pays):
    read_thrice(store.opened(requester_pays=pays))
    assert (len(store.built), len(store.seen)) == (1, 3)
    for target, headers in store.seen:
        assert "?" not in target
        assert ("X-Amz-Request-Payer" in headers) == pays


def test_a_customers_key_goes_with_each_request(store):
    key = {"SSECustomerAlgorithm": "AES256", "SSECustomerKey": "dummy-32" * 4}
    file = store.opened(s3_additional_kwargs=key)
    assert [file.read(0, 1), file.read(0, 1)] == [b"\0"] * 2
    assert (len(store.built), len(store.seen)) == (1, 2)


def test_anonymous_reads_are_not_signed(store):
    rule = '"Effect": "Allow", "Principal": "*", "Action": "s3:GetObject"'
    rule += ', "Resource": "arn:aws:s3:::bucket/public"'
    policy = f'{{"Version": "2012-10-17", "Statement": [{{{rule}}}]}}'
    store.client().call_s3("put_bucket_policy", Bucket="bucket", Policy=policy)
    read_thrice(store.opened("public", anon=True))
    assert len(store.built) == 1
    assert not any("Authorization" in headers for _, headers in store.seen)


def test_each_request_goes_through_the_clients_proxy(store):
    config = {"proxies": {"http": store.endpoint}}
    read_thrice(store.opened(endpoint_url="http://127.0.0.1:9", config_kwargs=config))
    assert (len(store.built), len(store.seen)) == (1, 3)


def test_an_old_signature_is_not_sent(store, monkeypatch):
    monkeypatch.setattr(s3_signatures, "_SECONDS", 0)
    read_thrice(store.opened())
    assert (len(store.built), len(store.seen)) == (3, 3)


def test_credentials_that_ran_out_are_renewed(store):
    file, renewals = store.opened(), []
    read_thrice(file)

    async def renew():
        renewals.append(1)
        later = (datetime.now(timezone.utc) + timedelta(hours=1)).isoformat()
        login = {"access_key": "dummy-user", "secret_key": "dummy-password"}
        return {**login, "token": None, "expiry_time": later}

    expired = AioRefreshableCredentials("a", "b", None, datetime.now(timezone.utc), renew, "test")
    locate(file.path)[0].s3._request_signer._credentials = expired
    refusals = iter([400])
    store.refusal = lambda headers: next(refusals, None)
    read_thrice(file)
    assert (len(renewals), len(store.built), len(store.seen)) == (1, 2, 7)


def test_a_gateway_that_forbids_replays_costs_one_request(store):
    def refusal(headers):
        calls = [each["Amz-Sdk-Invocation-Id"] for _, each in store.seen]
        return 403 if calls.count(calls[-1]) > 1 else None

    store.refusal = refusal
    read_thrice(store.opened())
    assert (len(store.built), len(store.seen)) == (3, 4)


def test_the_users_own_requests_still_sign_their_range(store):
    file = store.opened()
    read_thrice(file)
    assert locate(file.path)[0].cat_file(file.path, start=1, end=3) == DATA[1:3]
    assert ";range;" in store.seen[-1][1]["Authorization"]


def test_ranges_that_go_together_are_retried_and_checked(store):
    file = store.opened()
    read_thrice(file)
    ranges = [Range(file, at, 10) for at in (0, 50, 195)]
    refusals = iter([503, 500])
    store.refusal = lambda headers: next(refusals, None)
    assert read_scattered(ranges) == [DATA[:10], DATA[50:60], DATA[195:]]
    store.put(file.path[len(store.root) + 1 :], DATA[::-1])
    with pytest.raises(OSError, match="changed") as caught:
        read_scattered(ranges[:2])
    assert caught.value.errno == errno.ESTALE
    store.refusal = lambda headers: 403
    with pytest.raises(PermissionError) as caught:
        read_scattered(ranges)
    assert "Signature" not in f"{caught.value} {caught.value.__cause__}"
