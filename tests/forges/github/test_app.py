"""Installations, repositories, and the ways in which requests fail."""

import threading
import traceback
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from types import SimpleNamespace

import pytest
import requests
from cryptography import x509
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding
from pydantic import ValidationError
from werkzeug.serving import make_server

from coralbot.config import load_settings
from coralbot.config.forges import GitHubSettings
from coralbot.domain import Repo, UserError
from coralbot.domain.sync import TenantStatus
from coralbot.forges.errors import ForgeError, RateLimited, Refused
from coralbot.forges.github.app import GitHubApp, archive_for


def test_each_installation_is_a_tenant_that_sees_its_own_repositories(rig):
    for number in range(120):
        rig.github.add_repo(f"other/repo-{number}", [])
    assert rig.app.tenants() == ["github-1", "github-2"]
    assert [listing.repo for listing in rig.forge.repositories()] == [rig.repo]
    assert len(rig.app.forge("github-2").repositories()) == 120
    assert len(rig.archive.repositories()) == 121


def test_standing_follows_suspension_and_removal(rig):
    seen = [rig.forge.standing()]
    for change in (rig.github.suspend, rig.github.uninstall):
        change(rig.shop.owner)
        seen.append(rig.forge.standing())
    assert seen == [TenantStatus.ACTIVE, TenantStatus.SUSPENDED, TenantStatus.REMOVED]


def test_a_stray_404_never_passes_for_removal(rig):
    rig.intercept = lambda request: ({"message": "Not Found"}, 404)
    with pytest.raises(Refused):
        rig.forge.standing()


@pytest.mark.parametrize(
    "reply", [("404 page not found", 404), ("<html>No</html>", 403), "<html>Sign in</html>"]
)
def test_a_proxys_page_never_passes_for_a_missing_or_empty_thing(rig, reply):
    rig.forge.repositories()
    rig.intercept = lambda request: reply
    for ask in (
        lambda: rig.forge.read_file(rig.repo, [".github/coralbot.yml"]),
        lambda: rig.forge.accounts(rig.repo, [rig.person("dev-1")])[0],
        lambda: rig.archive.repository(Repo("example/shop")),
    ):
        with pytest.raises(ForgeError) as raised:
            ask()
        assert not isinstance(raised.value, Refused)


def test_an_address_with_a_password_is_refused_without_being_shown(
    rig, clean_settings, tmp_path, monkeypatch
):
    for name, value in rig.github.environment(tmp_path).items():
        monkeypatch.setenv(name, value.replace("http://", "http://dev-1:swordfish@"))
    with pytest.raises(UserError, match="address alone") as refusal:
        load_settings()
    assert "swordfish" not in str(refusal.value)


def test_a_missing_installation_never_passes_for_a_missing_file(rig):
    rig.github.uninstall(rig.shop.owner)
    with pytest.raises(Refused, match="not installed"):
        rig.forge.read_file(rig.repo, ["CODEOWNERS"])


def test_a_suspended_installations_repository_never_passes_for_deleted(rig):
    rig.github.suspend(rig.shop.owner)
    with pytest.raises(Refused, match="suspended"):
        rig.forge.repository(rig.repo)


def test_a_repository_is_followed_by_id(rig):
    rig.github.move_repo(rig.shop, "example/store")
    newcomer = rig.github.add_repo("example/shop", [])
    for archive in (rig.forge, rig.archive):
        assert archive.repository(rig.repo).repo == replace(rig.repo, name="example/store")
        assert archive.repository(Repo("Example/Shop")).repo.id == newcomer.id
    rig.github.remove_repo(rig.shop)
    assert (rig.forge.repository(rig.repo), rig.app.tenant_of(rig.repo)) == (None, None)


def test_a_transferred_repository_names_its_new_tenant_or_is_out_of_reach(rig):
    rig.shop.is_private = False
    rig.github.move_repo(rig.shop, "other/shop")
    assert rig.forge.repository(rig.repo).tenant == rig.app.tenant_of(rig.repo) == "github-2"
    rig.github.uninstall(rig.shop.owner)
    assert rig.forge.repository(rig.repo) is None


def test_a_rate_limit_says_how_long_and_spares_other_tenants(rig):
    rig.github.add_repo("other/shop", [])
    rig.github.clock = lambda: 1_000
    rig.shop.owner.limited_until = 1_300
    with pytest.raises(RateLimited) as limited:
        rig.forge.repositories()
    assert limited.value.seconds == 300
    assert rig.app.forge("github-2").repositories()


def test_a_revoked_token_is_replaced(rig):
    rig.forge.repositories()
    rig.github.access.token_expiries.clear()
    with pytest.raises(ForgeError, match="401"):
        rig.forge.repositories()
    assert rig.forge.repositories()


def test_a_failed_write_goes_out_once(rig):
    pull = rig.open_pull()
    found = rig.read(pull)
    rig.tamper = lambda reply: ("", 502)
    with pytest.raises(ForgeError):
        rig.forge.post_comment(found, "Hello")
    assert len(pull.comments) == 1


@pytest.mark.parametrize("reply", ["<html>Sign in</html>", "{cut short", {"id": "seven"}])
def test_a_reply_that_is_not_githubs_is_named(rig, reply):
    rig.tamper = lambda _: reply
    with pytest.raises(ForgeError, match="not GitHub's"):
        rig.archive.repository(rig.repo)


def test_a_pasted_token_works_and_a_broken_one_is_never_shown(rig):
    api_url, token = rig.options["api_url"], rig.github.token
    assert archive_for(api_url + "/", f" {token}\r\n").repositories()
    with pytest.raises(ForgeError) as failure:
        archive_for(api_url, f"{token}\nmore").repositories()
    assert token not in "".join(traceback.format_exception(failure.value))


@pytest.mark.parametrize(
    ("api_url", "graphql_url"),
    [
        ("https://api.github.com/", "https://api.github.com:443/graphql"),
        ("https://git.example.com/api/v3/", "https://git.example.com:443/api/graphql"),
        ("https://git.example.com:8443/api/v3", "https://git.example.com:8443/api/graphql"),
        ("https://api.example.ghe.com", "https://api.example.ghe.com:443/graphql"),
    ],
)
def test_graphql_is_found_beside_each_kind_of_api(monkeypatch, api_url, graphql_url):
    asked = []

    def refuse(session, method, url, **options):
        asked.append(url)
        raise requests.ConnectionError

    monkeypatch.setattr(requests.Session, "request", refuse)
    with pytest.raises(ForgeError):
        archive_for(api_url, "token").history(Repo("example/shop"), None)
    assert asked == [graphql_url]


@contextmanager
def over_tls(rig, folder):
    key, now, ca_file = rig.github.private_key, datetime.now(UTC), folder / "ca.pem"
    name = x509.Name.from_rfc4514_string("CN=sandbox")
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
    address = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))])
    ca_file.write_bytes(builder.add_extension(address, False).sign(key, SHA256()).public_bytes(Encoding.PEM))
    server = make_server(
        "127.0.0.1", 0, rig.github.app, threaded=True, ssl_context=(ca_file, rig.options["private_key_file"])
    )
    threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
    try:
        yield SimpleNamespace(api_url=f"https://127.0.0.1:{server.port}/api/v3", ca_file=ca_file)
    finally:
        server.shutdown()


def test_a_private_ca_is_trusted_only_when_named(rig, tmp_path):
    rig.open_pull()
    with over_tls(rig, tmp_path) as site:
        options = rig.options | {"api_url": site.api_url}
        with pytest.raises(ForgeError, match="set ca_file"):
            GitHubApp(GitHubSettings(**options)).tenants()
        forge = GitHubApp(GitHubSettings(**options, ca_file=site.ca_file)).forge("github-1")
        for archive in (forge, archive_for(site.api_url, rig.github.token, site.ca_file)):
            assert archive.history(rig.repo, None).total == 1


def test_no_link_and_no_redirect_takes_the_token_off_tls(rig, tmp_path, monkeypatch):
    """Behind a proxy that ends TLS, a server may give its own address as http://."""
    urls, send = [], requests.Session.request

    def over_tls_alone(session, method, url, **options):
        urls.append(url)
        assert url.startswith("https:")
        return send(session, method, url, **options)

    def without_tls(reply):
        for name in {"Link", "Location"} & set(reply.headers.keys()):
            reply.headers[name] = reply.headers[name].replace("https:", "http:")

    pull = rig.open_pull(files=map(str, range(150)))
    rig.tamper = without_tls
    monkeypatch.setattr(requests.Session, "request", over_tls_alone)
    with over_tls(rig, tmp_path) as site:
        forge = GitHubApp(GitHubSettings(**rig.options | vars(site))).forge("github-1")
        found = forge.pull_request(rig.repo, pull.number)
        rig.github.move_repo(rig.shop, "example/store")
        with pytest.raises(ForgeError):
            forge.post_comment(found, "Hello")
    assert len(found.change.files) == 150 and all(url.startswith("https:") for url in urls)


def test_a_ca_file_without_certificates_is_refused_at_start(rig, tmp_path):
    for path in (tmp_path / "absent.pem", rig.options["private_key_file"]):
        with pytest.raises(ValidationError, match="PEM certificates"):
            GitHubSettings(**rig.options, ca_file=path)
