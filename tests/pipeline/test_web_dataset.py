import gzip
import io
import json
import subprocess
import tarfile

import pytest
from support.command import feedline, printed_records

import feedline as fl
from feedline import limits
from feedline.testing import assert_resumable

SAMPLES = [
    {
        "__key__": b"dir.v1/%b%d" % (b"\xc3\xa9" * 60 * (n % 2), n),
        "cls": b"%d" % n,
        "seg.png": b"x" * 3000 * n,
    }
    for n in range(9)
]
MEMBERS = [
    (f"{sample['__key__'].decode()}.{ending}", sample[ending])
    for sample in SAMPLES
    for ending in ("cls", "seg.png")
]


def archive(members, format=tarfile.PAX_FORMAT):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w", format=format) as tar:
        for name, data in members:
            info = tarfile.TarInfo(name)
            info.size, info.type = (
                (0, tarfile.SYMTYPE) if data is None else (len(data), tarfile.REGTYPE)
            )
            tar.addfile(info, io.BytesIO(data))
    return file.getvalue()


def saved(tmp_path, data, name="shard.tar"):
    (tmp_path / name).write_bytes(data)
    return tmp_path / name


@pytest.mark.parametrize("format", [tarfile.PAX_FORMAT, tarfile.GNU_FORMAT])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_samples_read_and_resume(tmp_path, format, pack):
    samples = fl.WebDataset(saved(tmp_path, pack(archive(MEMBERS, format))))
    assert list(samples) == SAMPLES
    assert_resumable(lambda: samples.shuffle(3, seed=0))
    if pack is bytes:
        assert [samples[n] for n in range(len(samples))] == SAMPLES


def test_a_folder_that_the_tar_program_packed(tmp_path):
    (tmp_path / "in").mkdir()
    for name in "a.JPG", "a.txt", "._a.JPG", "b.jpg", ".DS_Store", "README":
        (tmp_path / "in" / name).write_text(name)
    names = ["README", "._a.JPG", "a.JPG", ".DS_Store", "a.txt", "b.jpg"]
    subprocess.run(["tar", "-cf", "../a.tar", *names], cwd=tmp_path / "in", check=True)
    samples = fl.WebDataset(tmp_path / "a.tar", columns=["jpg", "txt"], defaults={"txt": b""})
    assert list(samples) == [{"jpg": b"a.JPG", "txt": b"a.txt"}, {"jpg": b"b.jpg", "txt": b""}]
    assert samples.element_spec["jpg"] == fl.TensorSpec((), bytes)


def test_ranges_joined_archives_and_commands(tmp_path):
    saved(tmp_path, archive(MEMBERS[:4]) + archive(MEMBERS[4:8]), "a-09.tar")
    saved(tmp_path, archive(MEMBERS[8:]), "a-10.tar")
    saved(tmp_path, archive([]), "a-11.tar")
    pattern = tmp_path / "a-{09..11}.tar"
    assert list(fl.WebDataset(pattern)) == SAMPLES
    assert fl.WebDataset(pattern)[2] == SAMPLES[2]
    assert printed_records(pattern, "--at", 5, "-k", "cls") == [{"cls": "5"}]
    assert "No damage: 9 records" in feedline("verify", tmp_path).output
    assert "webdataset" in feedline("inspect", tmp_path).output
    feedline("convert", pattern, out := tmp_path / "out.jsonl")
    assert [json.loads(line)["cls"] for line in out.read_text().splitlines()] == list("012345678")


def test_a_cut_at_any_place_is_an_error_and_gives_no_part_of_a_sample(tmp_path):
    data = archive(MEMBERS[:6])
    for size in range(100, len(data.rstrip(b"\0")) + 1, 206):
        samples = []
        for cut in size, size // 512 * 512 or 1:
            with pytest.raises(fl.DataLossError, match=r"cut short|not a tar"):
                samples.extend(fl.WebDataset(saved(tmp_path, data[:cut])))
        assert all(sample in SAMPLES for sample in samples)


@pytest.mark.parametrize(("member", "cause"), [(("b.x", b"2"), "twice"), (("b.y", None), "a link")])
def test_a_bad_sample_fails_alone(tmp_path, member, cause):
    samples = fl.WebDataset(
        saved(tmp_path, archive([("a.x", b""), ("b.x", b""), member, ("c.x", b"")]))
    )
    with pytest.raises(fl.DataLossError, match=f"record 1 .*{cause}"):
        list(samples)
    assert [sample["__key__"] for sample in samples.ignore_errors()] == [b"a", b"c"]


def test_damage_other_files_and_the_limit(tmp_path, monkeypatch):
    data = archive([("a.x", b""), ("b.x", b""), ("c.x", bytes(100_000))])
    monkeypatch.setattr(limits, "max_record_bytes", 50_000)
    for content, cause in [
        (data[:520] + b"junk" + data[524:], "header at byte 512 is damaged"),
        (data[:512] + bytes(512) + data[1024:], "header at byte 512 is blank"),
        (b"name,age\n" * 100, "not a tar file"),
        (data, "max_record_bytes"),
    ]:
        with pytest.raises(fl.DataLossError, match=cause):
            list(fl.WebDataset(saved(tmp_path, content)))
