from concurrent.futures import ThreadPoolExecutor

import pytest

from coralbot.domain import ForgeKind
from coralbot.webhooks.operator import MAX_WRONG_IN_ALL, MAX_WRONG_PER_CLIENT, WINDOW_SECONDS
from coralbot.webhooks.threaded import ThreadedServer
from tests.stage import only_on
from tests.webhooks.status_page.client import TOKEN

pytestmark = only_on(ForgeKind.GITHUB)

ROUTES = ["/metrics", "/status/", "/status/queue", "/status/sign-in"]
WRONG = "a-wrong-guess"


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    now = [1000.0]
    monkeypatch.setattr("coralbot.webhooks.operator.monotonic", lambda: now[0])
    return now


@pytest.fixture
def send(operator):
    """Sends a token with no cookie, through a proxy if it is given the header that the proxy would set."""

    def send(token, route="/metrics", forwarded=None):
        client = operator.client.application.test_client()
        headers = {"X-Forwarded-For": forwarded} if forwarded else {}
        if route.endswith("sign-in"):
            return client.post(route, data={"token": token}, headers=headers)
        return client.get(route, headers=headers | {"Authorization": f"Bearer {token}"})

    return send


@pytest.mark.parametrize("route", ROUTES)
def test_wrong_tokens_on_any_route_are_logged_and_limit_all_routes_for_a_while(send, route, clock, caplog):
    assert {send(WRONG, route).status_code for _ in range(MAX_WRONG_PER_CLIENT)} == {401}
    assert caplog.text.count(f"wrong operator token for {route} from 127.0.0.1") == MAX_WRONG_PER_CLIENT

    clock[0] += WINDOW_SECONDS - 5
    for other in ROUTES:
        wrong, right = send(WRONG, other), send(TOKEN, other)
        assert (wrong.status_code, wrong.headers["Retry-After"]) == (429, "5")
        assert (right.status_code, list(right.headers)) == (429, list(wrong.headers))
        assert right.text.partition("<footer")[0] == wrong.text.partition("<footer")[0]
    assert WRONG not in caplog.text and TOKEN not in caplog.text

    clock[0] += 5
    assert send(TOKEN, route).status_code in (200, 303)


def test_neither_a_right_token_nor_a_burst_of_threads_buys_more_guesses(send):
    assert [send(token).status_code for token in (WRONG, TOKEN)] == [401, 200]
    with ThreadPoolExecutor(8) as threads:
        codes = list(threads.map(lambda _: send(WRONG).status_code, range(40)))
    assert codes.count(401) == MAX_WRONG_PER_CLIENT - 1


def test_a_request_with_no_token_is_no_guess(operator, send):
    assert {operator.client.get("/status/").status_code for _ in range(MAX_WRONG_PER_CLIENT + 1)} == {401}
    assert send(TOKEN).status_code == 200


def test_behind_a_proxy_only_the_guesser_is_limited_whatever_it_claims(send):
    codes = [send(WRONG, forwarded=f"198.51.100.{n}, 192.0.2.1").status_code for n in range(20)]
    assert codes.count(401) == MAX_WRONG_PER_CLIENT
    assert send(TOKEN, forwarded="192.0.2.2").status_code == send(TOKEN).status_code == 200


def test_changing_addresses_meets_the_limit_for_all_which_spares_a_known_scraper(send):
    assert send(TOKEN).status_code == 200
    codes = [send(WRONG, forwarded=f"2001:db8::{n}").status_code for n in range(MAX_WRONG_IN_ALL + 5)]
    assert codes.count(401) == MAX_WRONG_IN_ALL
    assert send(TOKEN, forwarded="192.0.2.1").status_code == 429
    assert send(TOKEN).status_code == 200


def test_a_signed_in_browser_and_webhooks_go_on_at_a_limited_address(operator, send, stage):
    operator.client.post("/status/sign-in", data={"token": TOKEN})
    assert [send(WRONG).status_code for _ in range(MAX_WRONG_PER_CLIENT + 1)][-1] == 429
    assert operator.client.get("/status/").status_code == 200
    assert operator.client.get("/healthz").status_code != 429
    stage.open_pull()
    with ThreadedServer(operator.client.application) as web:
        assert stage.forge.deliver(f"{web.url}/webhooks/github")[0] == 202
