"""Which versions of its remote files a dataset is reading."""

import time
from collections.abc import Iterable, Mapping

from feedline.io.files import disk_cache
from feedline.io.files.listing import FRESH_SECONDS, as_listed, look_up
from feedline.io.files.names import is_url
from feedline.io.files.remote import Sighting


class Sightings:
    """One look at the files serves a length, a restore and the pass that follows them."""

    def __init__(self, paths: Iterable[str]) -> None:
        self.urls = list(dict.fromkeys(filter(is_url, paths)))
        self.changes = 0
        """How many looks have found other files than the one before."""
        self._seen: dict[str, Sighting] | None = None
        self._seen_at = 0.0
        self._is_used = False

    def current(self) -> dict[str, Sighting]:
        return self.look() if self._seen is None else self._seen

    def renewed(self) -> dict[str, Sighting]:
        is_old = self._is_used or time.monotonic() - self._seen_at > FRESH_SECONDS
        return self.look() if is_old else self.current()

    def for_pass(self, must_be_current: bool) -> dict[str, Sighting]:
        """With a disk cache, later passes stay with the versions that it holds, and ask nothing."""
        seen = self._seen or {}
        stays = self._is_used and not must_be_current and disk_cache.size_limit() > 0
        if not stays or any(each.has_changed or each.is_absent for each in seen.values()):
            seen = self.renewed()
        self._is_used = True
        return seen

    def for_nested_pass(self, outer: list[Mapping[str, Sighting]]) -> dict[str, Sighting]:
        """Asks nothing: what no outer stage has listed is learnt from its first answer."""
        if self._seen is None or self._is_used:
            listed = as_listed(self.urls) if self._seen is None else {}
            self._seen = {
                url: next((each[url] for each in (*outer, listed) if url in each), Sighting())
                for url in self.urls
            }
        self._is_used = True
        return self._seen

    def look(self) -> dict[str, Sighting]:
        earlier = self._seen or {}
        found = as_listed(self.urls) if self._seen is None else {}
        found |= look_up([url for url in self.urls if url not in found])
        seen, differs = {}, False
        for url in self.urls:
            before, now = earlier.get(url), found.get(url)
            if before is None:
                seen[url] = now or Sighting()
            elif before.has_changed or (now and _differ(before, now)):
                seen[url] = now or Sighting()
                before.has_changed = differs = True
            else:  # Readers that are kept between passes go on reporting to it.
                seen[url], before.status = before, now.status if now else None
                before.witness = before.witness if now else None
        self.changes += differs
        self._seen, self._seen_at, self._is_used = seen, time.monotonic(), False
        return seen


def _differ(before: Sighting, now: Sighting) -> bool:
    if before.status is None or now.status is None:
        return before.is_absent != now.is_absent
    return before.status[:2] != now.status[:2]
