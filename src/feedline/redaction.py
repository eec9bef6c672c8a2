"""Keeps the query and the password of a URL out of whatever is shown or stored."""

import re
from typing import TypeVar

E = TypeVar("E", bound=BaseException)

_URL = re.compile(r"[A-Za-z][\w+.:-]*://")
_LINK = re.compile(r"::(?=[A-Za-z][\w+.-]*://)")
# On the web a user's name may be a token. Elsewhere it may name a container, and stays.
_LOGIN = re.compile(
    r"(?i:https?)://(?P<web>[^/?]*@)|(?<!github)://[^/:@\[]*(?P<password>:(?!\d*/)[^@]*[^/?]*)@"
)
# Off the web, a question mark is more often a wildcard.
_QUERY = re.compile(r"(?i:https?)://[^?]*\?(?P<web>.*)|\?(?P<other>[\w.-]+=.*)", re.DOTALL)
_CREDENTIAL = re.compile(
    r"x-(amz|goog|oss|ms|bce|obs|tos|cos|xet)-.*|q-.*|response-.*|s[eiprstv]|s[ipr][prt]|sk[a-z]+"
    r"|.*(sig|token|secret|auth|credential|expir|passw|session|polic|hmac|nonce|access|key).*"
    r"|e|exp|ts|timestamp|jwt|sas|pwd?|pass|ticket|hdnts|verify|md5",
    re.IGNORECASE,
)
_URL_IN_TEXT = re.compile(r"""\b[A-Za-z][\w+.-]{0,30}://[^\s"<>]*[^\s"'<>.,:;)\]]""")
_SHORTEST_SECRET = 6


def public_name(name: str) -> str:
    """`name` without a URL's password and query, for messages and keys. It cannot be opened.

    It stays the same when a signature is renewed. Parameters that are no credentials, such as
    `id=1`, may choose the file, so they leave a short hash: `https://host/get#5d41402abc4b`.
    """
    if not has_secret(name):
        return name
    return "::".join(_split(link)[0] for link in _LINK.split(name))


def has_secret(name: str) -> bool:
    """Whether `name` is a URL with a query or a password."""
    if not (("?" in name or "@" in name) and _URL.match(name)):
        return False
    return bool(_QUERY.search(name) or _LOGIN.search(name))


def public_text(text: str) -> str:
    """`text` with each URL in its public form."""
    if "://" not in text:
        return text
    return _URL_IN_TEXT.sub(lambda found: public_name(found[0]), text)


def without_secrets_of(url: str, text: str) -> str:
    """`text` without the secrets of this URL, however they were cut out of it."""
    if not has_secret(url):
        return text
    from urllib.parse import unquote

    public = public_name(url)
    text = text.replace(url, public)
    if login := _LOGIN.search(url):
        start, end = login.span(str(login.lastgroup))
        text = text.replace(url[: login.end()], url[:start] + url[end : login.end()])
    pieces = {piece for link in _LINK.split(url) for piece in _split(link)[1]}
    for piece in sorted(pieces | set(map(unquote, pieces)), key=len, reverse=True):
        if len(piece) >= _SHORTEST_SECRET and piece not in public:
            text = text.replace(piece, "...")
    return text


def redacted(error: E) -> E:
    """The same error, with the URLs in its message and its notes in their public form."""
    if any(type(each) is str and "://" in each for each in error.args):
        error.args = tuple(public_text(a) if type(a) is str else a for a in error.args)
    if isinstance(error, OSError) and isinstance(error.filename, str):
        error.filename = public_name(error.filename)
    if notes := getattr(error, "__notes__", None):
        notes[:] = map(public_text, notes)
    return error


def _split(link: str) -> tuple[str, list[str]]:
    """The public form of one URL of a chain, and the pieces that it leaves out."""
    hidden = []
    if login := _LOGIN.search(link):
        start, end = login.span(str(login.lastgroup))
        hidden += re.split("[:@]", link[start:end])
        link = link[:start] + link[end:]
    if query := _QUERY.search(link):
        start = query.start(str(query.lastgroup))
        parameters = [each.partition("=") for each in link[start:].split("&") if each]
        hidden += [link[start:], *(value for _, _, value in parameters)]
        choosing = ["".join(each) for each in parameters if not _CREDENTIAL.fullmatch(each[0])]
        link = link[: start - 1] + _tag(choosing)
    return link, hidden


def _tag(parameters: list[str]) -> str:
    import hashlib

    if not parameters:
        return ""
    data = "&".join(parameters).encode(errors="surrogatepass")
    return "#" + hashlib.blake2b(data, digest_size=6).hexdigest()
