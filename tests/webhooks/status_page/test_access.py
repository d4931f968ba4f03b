import logging

from coralbot.domain import ForgeKind
from coralbot.webhooks.status_page.access import COOKIE, MAX_FORM_BYTES
from tests.stage import only_on
from tests.webhooks.status_page.client import PAGES, TOKEN, PageClient

pytestmark = only_on(ForgeKind.GITHUB)


def sign_in(client, token=TOKEN, headers=None, **fields):
    return client.post("/status/sign-in", data={"token": token, **fields}, headers=headers)


def test_without_a_token_there_is_no_page(stage):
    client = PageClient(stage.data).client
    for path in ("/status", "/status/", "/status/queue", "/status/static/page.css"):
        assert client.get(path, headers={"Authorization": "Bearer "}).status_code == 404


def test_every_page_asks_for_the_token_and_takes_it_only_from_a_header(operator, stage):
    for page in (*PAGES, "pull"):
        client = PageClient(stage.data).client
        for attempt in (
            {},
            {"headers": {"Authorization": f"Bearer {TOKEN[:-1]}"}},
            {"headers": {"Authorization": "Bearer é"}},
            {"auth": (TOKEN, "")},
            {"query_string": {"token": TOKEN}},
        ):
            reply = client.get(f"/status/{page}", **attempt)
            assert reply.status_code == 401 and "Operator token" in reply.text
            assert TOKEN not in reply.text and stage.tenant not in reply.text
    assert client.get("/status/", auth=("anyone", TOKEN)).status_code == 200


def test_the_token_reaches_no_cookie_and_no_log(operator, caplog):
    caplog.set_level(logging.DEBUG)
    assert sign_in(operator.client, TOKEN + "x").status_code == 401
    assert operator.client.get_cookie(COOKIE, path="/status") is None

    reply = sign_in(operator.client, f" {TOKEN}\n")
    assert reply.status_code == 303 and operator.client.get("/status/").status_code == 200
    assert "wrong operator token" in caplog.text and TOKEN not in caplog.text + str(reply.headers)


def test_signing_out_ends_the_ticket_itself(operator):
    sign_in(operator.client)
    ticket = operator.client.get_cookie(COOKIE, path="/status").value
    operator.client.post("/status/sign-out")
    operator.client.set_cookie(COOKIE, ticket, path="/status")
    assert operator.client.get("/status/").status_code == 401


def test_the_cookie_is_for_https_alone_where_the_browser_uses_it(operator):
    plain = sign_in(operator.client).headers["Set-Cookie"]
    proxied = sign_in(operator.client, headers={"Origin": "https://localhost"}).headers["Set-Cookie"]
    assert "HttpOnly" in plain and "SameSite=Lax" in plain and "Secure" not in plain and "Secure" in proxied


def test_signing_in_leads_back_only_to_a_page_of_its_own(operator):
    assert sign_in(operator.client, next="pull?repo=a%231&number=7").location == "./pull?repo=a%231&number=7"
    for elsewhere in ("//forge.example", "https://forge.example", "../metrics", "queue\r\nX: y"):
        assert sign_in(operator.client, next=elsewhere).location == "./"
    assert sign_in(operator.client, "x" * MAX_FORM_BYTES).status_code == 413


def test_no_reply_may_be_stored_or_run_a_script(operator):
    for reply in (*map(operator.get, (*PAGES, "pull")), operator.client.get("/status/")):
        policy = reply.headers["Content-Security-Policy"]
        assert policy.startswith("default-src 'none'") and "script" not in policy and "unsafe" not in policy
        assert reply.headers["Cache-Control"] == "no-store"
