import gzip
import random

import pytest
from support.records import PACKERS, flipped, framed, header, random_records, saved

from feedline.io.records import Damage, scan_damage
from feedline.io.records.stream import Stream

RECORDS = [b"record %d" % i * i for i in range(6)]
ENDS = [len(framed(RECORDS[:n])) for n in range(len(RECORDS) + 1)]


@pytest.fixture
def scan(tmp_path):
    return lambda data: list(scan_damage(saved(tmp_path / "a", data)))


@pytest.mark.parametrize("compression", PACKERS)
def test_a_flipped_bit_costs_just_its_record(scan, compression):
    assert scan(PACKERS[compression](framed(RECORDS))) == RECORDS
    for position in range(ENDS[-1]):
        hit = sum(end <= position for end in ENDS) - 1
        events = scan(PACKERS[compression](flipped(framed(RECORDS), position)))
        damage = events.pop(hit)
        assert events == RECORDS[:hit] + RECORDS[hit + 1 :]
        assert (damage.record, damage.offset, damage.offset + damage.size) == (hit, *ENDS[hit:][:2])


@pytest.mark.parametrize("compression", PACKERS)
def test_a_cut_file_with_another_appended(scan, compression):
    for size in range(ENDS[4] + 1, ENDS[5]):
        events = scan(PACKERS[compression](framed(RECORDS)[:size] + framed(RECORDS)))
        assert [e for e in events if not isinstance(e, Damage)] == RECORDS[:4] + RECORDS


def test_long_junk_between_records(scan):
    junk = random.Random(0).randbytes(1_000_000) + bytes(1_000_000)
    events = scan(junk + framed(RECORDS) + junk)
    assert events[1:-1] == RECORDS
    assert events[0].size == events[-1].size == len(junk)
    assert "2000000 bytes skipped" in str(events[0])


def test_records_inside_a_bad_record_are_not_records(scan):
    data = framed([b"a", b"outer" + framed([b"inner"]), b"b"])
    first, damage, last = scan(flipped(data, 30))
    assert (first, damage.cause, last) == (b"a", "the data checksum is wrong", b"b")


def test_a_broken_compressed_stream_is_reported_once(scan):
    records = random_records(200)
    data = gzip.compress(framed(records))
    *found, damage = scan(data[: len(data) // 2])
    assert found == records[: len(found)]
    assert len(found) > 80
    assert "GZIP stream is cut short" in damage.cause


@pytest.mark.parametrize("compression", ["", "GZIP"])
@pytest.mark.parametrize("claim", [50_000, 10**9])
def test_overlapping_headers_take_linear_work(scan, monkeypatch, compression, claim):
    looked_at, peek = [], Stream.peek

    def counted(self, offset, size):
        data = peek(self, offset, size)
        looked_at.append(len(data) if len(data) == size else 0)
        return data

    monkeypatch.setattr(Stream, "peek", counted)
    data = (header(claim) + b"x" * 287) * 2000
    assert all(isinstance(event, Damage) for event in scan(PACKERS[compression](data)))
    assert sum(looked_at) < 100 * len(data)
