"""Adding settings to a file that someone wrote."""

import pytest

from coralbot.config.document import Document, SettingsProblem
from coralbot.setup.settings_file import with_settings

ADDED = {"gitlab": {"token": 'a "b": #c', "polling": True}, "watching": {"sweep_seconds": 60}}
WRITTEN = "# Ours\nmode: shadow  # for now\nwatching:\n    # Slow\n    sweep_seconds: 900\ngitlab:  # soon\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("tail", ["", "    url: x", "\n# Nothing yet\n\n"])
def test_every_line_and_value_stays(encoding, newline, tail):
    text = (WRITTEN + tail).replace("\n", newline)
    edited = with_settings(text.encode(encoding), ADDED)
    assert Document(edited).values == {
        "mode": "shadow",
        "watching": {"sweep_seconds": "900"},
        "gitlab": {"token": 'a "b": #c', "polling": "true", **({"url": "x"} if "url" in tail else {})},
    }
    assert set(filter(None, text.split(newline))) <= set(edited.decode().split(newline))
    assert with_settings(edited, ADDED) == edited


@pytest.mark.parametrize("text", ["gitlab: {url: x}", "{mode: shadow}", "mode: shadow\n...\n", "gitlab: [a]"])
def test_a_layout_that_cannot_be_added_to_is_refused(text):
    with pytest.raises(SettingsProblem, match="name: value"):
        with_settings(text.encode(), ADDED)
