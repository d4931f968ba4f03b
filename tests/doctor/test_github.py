from coralbot.config.operator import WatchingSettings
from coralbot.doctor.github import check_github


def findings(rig):
    return " ".join(map(str, check_github(rig.settings, WatchingSettings())))


def test_an_event_that_github_never_lists_is_not_missed(rig):
    rig.github.registration.hook = {"url": "https://coralbot.example.com/webhooks/github"}
    assert "installation_target" not in rig.app.describe().events
    assert "does not subscribe" not in findings(rig)
    rig.github.registration.manifest["default_events"].remove("push")
    assert "does not subscribe to push." in findings(rig)


def test_an_app_that_may_not_write_issues_is_told_to_create_its_label_by_hand(rig):
    assert "create it by hand" in findings(rig)
    rig.github.access.permissions["issues"] = "write"
    assert "create it by hand" not in findings(rig)
