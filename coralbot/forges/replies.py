"""What both forges' replies have in common: times, addresses, pages and quotas."""

from datetime import datetime
from urllib.parse import parse_qsl, urlsplit

from requests.utils import parse_header_links

from coralbot.domain import Timestamp

PAGE_SIZE = 100
DEFAULT_WAIT_SECONDS = 60
# Of a quota, for live events.
RESERVED_SHARE = 0.2
# The statuses that mean "gone" from a forge, and nothing of the kind from a proxy in front of it.
OUT_OF_REACH = (403, 404)


def seconds(moment: datetime) -> Timestamp:
    return int(moment.timestamp())


def host_of(url: str) -> str:
    return urlsplit(url).hostname or ""


def next_query(link_header: str) -> dict[str, str] | None:
    """Behind a proxy the link can name another host or scheme, so only its query is followed."""
    url = next((link["url"] for link in parse_header_links(link_header) if link.get("rel") == "next"), None)
    return dict(parse_qsl(urlsplit(url).query)) if url else None
