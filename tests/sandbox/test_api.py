import time

import jwt
import requests
from cryptography.hazmat.primitives.asymmetric import rsa


def call(rig, method, path, authorization):
    url = f"{rig.github.url}/api/v3{path}"
    return requests.request(method, url, headers={"Authorization": authorization}, timeout=60)


def app_jwt(key, issuer="1", seconds=300):
    now = int(time.time())
    claims = {"iss": issuer, "iat": now - 60, "exp": now + seconds}
    return "Bearer " + jwt.encode(claims, jwt.Key.load(key, "RS256"), "RS256")


def mint(rig, authorization, installation=1):
    return call(rig, "POST", f"/app/installations/{installation}/access_tokens", authorization)


def test_only_the_apps_own_fresh_jwt_gets_a_token(rig):
    key, other_key = rig.github.private_key, rsa.generate_private_key(65_537, 2_048)
    wrong = ["", app_jwt(other_key), app_jwt(key, "2"), app_jwt(key, seconds=-1), app_jwt(key, seconds=3_600)]
    assert {mint(rig, authorization).status_code for authorization in wrong} == {401}
    assert mint(rig, app_jwt(key), installation=2).status_code == 404
    assert mint(rig, app_jwt(key)).status_code == 201


def test_a_repository_needs_a_live_installation_token(rig):
    rig.open_pull(1000)
    path, signed = "/repos/example/shop/pulls/1000", app_jwt(rig.github.private_key)
    token = mint(rig, signed).json()["token"]
    assert call(rig, "GET", path, f"token {token}").status_code == 200

    rig.github.access.token_expiries[token] = 1
    assert {call(rig, "GET", path, wrong).status_code for wrong in ("", signed, f"token {token}")} == {401}


def test_lists_come_thirty_to_a_page_and_at_most_a_hundred(rig):
    rig.open_pull(1000, files=[f"{number}.py" for number in range(150)])
    token = "token " + mint(rig, app_jwt(rig.github.private_key)).json()["token"]
    first = call(rig, "GET", "/repos/example/shop/pulls/1000/files", token)
    last = call(rig, "GET", "/repos/example/shop/pulls/1000/files?per_page=500&page=2", token)
    assert (len(first.json()), set(first.links)) == (30, {"next", "last"})
    assert (len(last.json()), set(last.links)) == (50, {"prev", "first"})


def test_the_personal_token_reads_and_never_writes(rig):
    rig.open_pull()
    path, token = "/repos/example/shop/issues/1/comments", f"token {rig.github.token}"
    assert [call(rig, method, path, token).status_code for method in ("GET", "POST")] == [200, 403]


def test_an_installation_cannot_see_anothers_private_repository(rig):
    other = rig.github.add_repo("other/shop", [])
    token = "token " + mint(rig, app_jwt(rig.github.private_key)).json()["token"]
    assert call(rig, "GET", "/repos/other/shop", token).status_code == 404
    other.is_private = False
    assert call(rig, "GET", "/repos/other/shop", token).status_code == 200
