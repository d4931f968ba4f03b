"""The real worker and the real trainer, on a clock that the test moves."""

import json
import time
from dataclasses import replace

from coralbot.domain import DAY, ForgeKind, Repo
from coralbot.retraining.schedule import SCAN_SECONDS
from coralbot.sandbox.playback import play, put_history
from coralbot.sandbox.sample import generate_history
from coralbot.storage.database import transaction
from coralbot.storage.snapshots import read_snapshot
from coralbot.training.exposure import Exposures
from tests.bot.scenes import decision, named, opened, person, restart
from tests.label_histories import run
from tests.retraining.bundles import COMMAND
from tests.stage import eventually, only_on

WEEK, HOUR = 7 * DAY, 3_600
TRAINING = {"labels_cron": "off", "min_new_changes": 5}


def models(stage, *arguments):
    result = run("models", *arguments, "--data", stage.data.root, "--tenant", stage.tenant, "--json")
    return json.loads(result.stdout)


def states(stage):
    return [model["state"] for model in models(stage, "list")["models"]]


def is_training(stage, after=0):
    stage.seconds_ahead += after
    stage.worker.periodic.run_due("training")
    return stage.worker.retraining.is_running


def model_that_answers(stage):
    """The number of the model behind the comment on a new pull request; None for the shipped weights."""
    pull = opened(stage, max(1000, *stage.repo.issues) + 1)
    assert named(stage, pull)
    numbers = {model["bundle"]: model["id"] for model in models(stage, "list")["models"]}
    return (numbers | {"the default weights": None})[decision(stage, pull)["model"]]


def answer_while_training(stage, after):
    """Gives the model that answered, and returns once the training has ended."""
    assert is_training(stage, after)
    # Holding the registry keeps even the quickest trainer from ending before this webhook is answered.
    with transaction(stage.data.tenant(stage.tenant)._models_db):
        number = model_that_answers(stage)
    eventually(lambda: not is_training(stage))
    return number


def act_out(stage, changes):
    for _ in play(stage.forge, changes):
        pass
    stage.settle()


@only_on(ForgeKind.GITHUB)
def test_from_install_through_training_and_a_refusal_to_rollback_webhooks_are_answered(stage):
    now, forge = int(time.time()), stage.forge
    # At the same hours of the week whenever this runs, so that the trainings are the same too.
    history = generate_history(120, end=now - now % WEEK)
    history = [replace(change, repo=Repo("other/shop")) for change in history]
    stage.seconds_ahead = DAY - now % DAY + 12 * HOUR
    # The first model ranks as the shipped weights do. Between two trained ones, chance would decide.
    restart(stage, json.dumps({"training": TRAINING | {"command": COMMAND}}))
    put_history(forge, history[:100])
    stage.repo = forge.state.repos["other/shop"]
    stage.tenant = forge.tenant_of(stage.repo)
    forge.install(stage.repo.owner)
    stage.settle()
    try:
        assert "a training is queued (the first backfill ended)" in stage.status()
        assert answer_while_training(stage, after=SCAN_SECONDS) is None
        assert "model 1, trained on the" in stage.status() and states(stage) == ["live"]

        act_out(stage, history[100:110])
        restart(stage, json.dumps({"training": TRAINING}))
        assert not is_training(stage, after=12 * HOUR), "it is midnight, and Coral trains at three"
        assert answer_while_training(stage, after=3 * HOUR) == 1
        assert states(stage) == ["replaced", "live"] and model_that_answers(stage) == 2

        act_out(stage, history[110:])
        restart(stage, json.dumps({"training": TRAINING | {"command": [*COMMAND, "worse"]}}))
        assert answer_while_training(stage, after=DAY) == 2
        assert "model 3, trained on the CPU, was refused: its MRR" in stage.status()
        assert model_that_answers(stage) == 2

        assert models(stage, "rollback")["live"] == 1 and model_that_answers(stage) == 1
        assert states(stage) == ["live", "rolled back", "refused"] and stage.jobs.failed() == []
    finally:
        stage.worker.retraining.stop()


def test_a_review_that_the_bots_comment_prompted_reaches_the_trainer_marked_as_prompted(stage, tmp_path):
    stage.load_history()
    exposed = opened(stage, 1000)
    login = named(stage, exposed)[0]
    restart(stage, "mode: shadow")
    unexposed = opened(stage, 1001)
    stage.seconds_ahead += 60
    for pull in (exposed, unexposed):
        stage.forge.review(pull, login)
    stage.settle()
    run("snapshot", "--data", stage.data.root, "--out", tmp_path / "snapshot.db")
    graph, training_inputs = read_snapshot(tmp_path / "snapshot.db")
    prompts, changes = (
        Exposures(training_inputs.named),
        sorted(graph.changes(limit=2), key=lambda each: each.number),
    )
    assert [prompts.is_unexposed(each) for each in changes] == [False, True]
    assert [prompts.organic_reviewers(each) for each in changes] == [set(), {person(stage, login).key}]
