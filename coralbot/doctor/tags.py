"""The check for tags that the label model predicts well, and that the allowlist keeps off."""

from dataclasses import replace

from coralbot.config import LabelSettings
from coralbot.doctor.checks import Check, Finding
from coralbot.domain import UserError
from coralbot.operations.training_status import TagStatus, allowlist_lines, labelling_status
from coralbot.storage import StorageError
from coralbot.storage.data_folder import DataFolder
from coralbot.storage.read_only import open_read_only

TAGS = Check("tags")


def check_tags(data: DataFolder, settings: LabelSettings) -> Finding:
    measured: list[TagStatus] = []
    try:
        with open_read_only(data) as stores:
            for name in data.tenant_names():
                with stores.tenant(name) as tenant:
                    measured += labelling_status(tenant, settings).measured
    except (UserError, StorageError, OSError):
        return TAGS.skip("It needs the databases.")
    if not measured:
        return TAGS.skip("No model has measured tags. `coralbot train-labels` measures them.")
    if not (good := [tag for tag in measured if tag.is_predicted_well]):
        return TAGS.ok("No tag was yet right often enough, on held-out changes, to recommend it.")
    detail = "\n".join(["Predicted well, on held-out changes:", *map(_describe, good)])
    if (lines := allowlist_lines(measured, settings)) is None:
        return TAGS.ok(detail)
    fix = (
        "If none of them starts a merge or a build, put these lines in coralbot.yaml and restart the bot.\n"
        "If it has a labels section, put also_allow there, in place of any earlier one."
    )
    return replace(TAGS.warn(detail, fix), lines=lines)


def _describe(tag: TagStatus) -> str:
    state = "on" if tag.is_allowed else "not on the allowlist"
    return f"  {tag.name!r}: {tag.precision:.0%} right ({tag.right:,} of {tag.applied:,}), {state}"
