"""A URL's query and password are never shown or stored."""

import pytest

from feedline.redaction import public_name, public_text, without_secrets_of


@pytest.mark.parametrize(
    ("name", "public"),
    [
        ("https://host/a.tfrecord?X-Amz-Signature=S&X-Amz-Date=1", "https://host/a.tfrecord"),
        ("https://host/a?sv=1&se=2&sp=r&spr=https&sr=b&sig=S", "https://host/a"),
        ("https://host/a?Expires=1&Signature=S&Key-Pair-Id=K", "https://host/a"),
        ("https://me:p@ss@host:8/a", "https://host:8/a"),
        ("https://TOKEN@host/a", "https://host/a"),
        ("ftp://me:pass@host/a@2", "ftp://me@host/a@2"),
        ("s3://id:se/cret@bucket/a", "s3://id@bucket/a"),
        ("abfs://box@account/a?sig=S", "abfs://box@account/a"),
        ("zip://part-?::https://host/all.zip?token=S", "zip://part-?::https://host/all.zip"),
        ("simplecache::https://me:S@host/a?token=S", "simplecache::https://host/a"),
        ("http://host:80/train@4", "http://host:80/train@4"),
        ("http://[::1]:80/train@4", "http://[::1]:80/train@4"),
        ("s3://bucket/day=?/part=1", "s3://bucket/day=?/part=1"),
        ("/data/what?a=1", "/data/what?a=1"),
    ],
)
def test_public_name(name, public):
    assert public_name(name) == public == public_name(public)


def test_parameters_that_choose_the_file_keep_names_apart():
    first, renewed, second = (
        public_name(f"https://host/get?id={number}&sig={mark}")
        for number, mark in [("first", "A"), ("first", "B"), ("second", "A")]
    )
    assert first == renewed != second
    assert "first" not in first


def test_public_text():
    url = "https://host/a?sig=SECRET%2F1"
    text = f"403, url='{url}': bad signature SECRET/1. See ftp://me:pass@host/b."
    assert public_text(without_secrets_of(url, text)) == (
        "403, url='https://host/a': bad signature .... See ftp://me@host/b."
    )
