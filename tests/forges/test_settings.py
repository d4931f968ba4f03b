import pytest

from coralbot.config import SETTINGS_FILE, load_settings
from coralbot.domain import UserError
from coralbot.sandbox.github.sandbox import GitHubSandbox

SECRET = "hunter2hunter2"
VALID = f"github:\n  app_id: 12\n  private_key_file: sandbox-app.pem\n  webhook_secret: {SECRET}\n"


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    folder = tmp_path_factory.mktemp("key")
    with GitHubSandbox() as github:
        github.environment(folder)
    return (folder / "sandbox-app.pem").read_text()


@pytest.fixture(autouse=True)
def key_file(clean_settings, tmp_path, pem):
    (tmp_path / "sandbox-app.pem").write_text(pem)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_file_is_read_as_windows_saves_it_too(encoding):
    SETTINGS_FILE.write_text(VALID, encoding, newline="\r\n")
    github = load_settings().github
    assert (github.app_id, github.api_url.host) == (12, "api.github.com")
    assert github.webhook_secret.get_secret_value() == SECRET and SECRET not in repr(github)


def test_a_variable_overrides_one_setting_and_leaves_the_rest(monkeypatch):
    SETTINGS_FILE.write_text(VALID)
    monkeypatch.setenv("CORALBOT_GITHUB__WEBHOOK_SECRET", "1234")
    monkeypatch.setenv("CORALBOT_DATA", "elsewhere")
    github = load_settings().github
    assert (github.app_id, github.webhook_secret.get_secret_value()) == (12, "1234")


@pytest.mark.parametrize("secret", ["0123", "no", "1e3", "2024-01-01"])
def test_a_secret_stays_as_typed(secret):
    SETTINGS_FILE.write_text(VALID.replace(SECRET, secret))
    assert load_settings().github.webhook_secret.get_secret_value() == secret


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "github.app_id is missing"),
        (VALID.replace(SECRET, "' '"), "github.webhook_secret: it is blank"),
        (VALID.replace("webhook_secret", "secret"), "github.secret is not a setting"),
        (VALID + "port: 80\n", "port is not a setting"),
        (VALID + "  api_url: api.github.com\n", "github.api_url: Input should be a valid URL"),
        (VALID.replace("12", SECRET), "github.app_id: Input should be a valid integer"),
        (VALID.replace("sandbox-app.pem", "absent.pem"), "cannot be read"),
        (VALID.replace("sandbox-app.pem", "coralbot.yaml"), "must name the App's private key"),
        (VALID.replace(SECRET, f"*{SECRET}"), "not valid YAML at line 4"),
        (f"github: {{webhook_secret:{SECRET}}}", "is not a setting"),
        (f"github: {SECRET}", "github must hold"),
        (SECRET, "must hold"),
    ],
)
def test_a_fault_is_named_and_no_value_is_repeated(text, message):
    SETTINGS_FILE.write_text(text)
    with pytest.raises(UserError, match=message) as caught:
        load_settings()
    assert SECRET not in str(caught.value)


def test_a_key_pasted_in_place_of_its_path_is_not_printed(monkeypatch, pem):
    SETTINGS_FILE.write_text(VALID)
    monkeypatch.setenv("CORALBOT_GITHUB__PRIVATE_KEY_FILE", pem)
    with pytest.raises(UserError, match="private_key_file") as caught:
        load_settings()
    assert pem.splitlines()[1] not in str(caught.value)
