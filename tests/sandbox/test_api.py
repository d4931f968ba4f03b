import time

import jwt
import requests
from cryptography.hazmat.primitives.asymmetric import rsa


def call(stage, method, path, authorization):
    url = f"{stage.forge.url}/api/v3{path}"
    return requests.request(method, url, headers={"Authorization": authorization}, timeout=60)


def app_jwt(key, issuer="1", seconds=300):
    now = int(time.time())
    return "Bearer " + jwt.encode({"iss": issuer, "iat": now - 60, "exp": now + seconds}, key, "RS256")


def mint(stage, authorization, installation=1):
    return call(stage, "POST", f"/app/installations/{installation}/access_tokens", authorization)


def test_only_the_apps_own_fresh_jwt_gets_a_token(stage):
    key, other_key = stage.forge.private_key, rsa.generate_private_key(65_537, 2_048)
    wrong = ["", app_jwt(other_key), app_jwt(key, "2"), app_jwt(key, seconds=-1), app_jwt(key, seconds=3_600)]
    assert {mint(stage, authorization).status_code for authorization in wrong} == {401}
    assert mint(stage, app_jwt(key), installation=2).status_code == 404
    assert mint(stage, app_jwt(key)).status_code == 201


def test_a_repository_needs_a_live_installation_token(stage):
    stage.open_pull()
    path, signed = "/repos/example/shop/pulls/1000", app_jwt(stage.forge.private_key)
    token = mint(stage, signed).json()["token"]
    assert call(stage, "GET", path, f"token {token}").status_code == 200

    stage.forge.state.token_expiries[token] = 1
    assert {call(stage, "GET", path, wrong).status_code for wrong in ("", signed, f"token {token}")} == {401}


def test_lists_come_thirty_to_a_page_and_at_most_a_hundred(stage):
    stage.open_pull(files=[f"{number}.py" for number in range(150)])
    token = "token " + mint(stage, app_jwt(stage.forge.private_key)).json()["token"]
    first = call(stage, "GET", "/repos/example/shop/pulls/1000/files", token)
    last = call(stage, "GET", "/repos/example/shop/pulls/1000/files?per_page=500&page=2", token)
    assert (len(first.json()), set(first.links)) == (30, {"next", "last"})
    assert (len(last.json()), set(last.links)) == (50, {"prev", "first"})
