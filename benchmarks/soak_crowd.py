"""The generated people of the soak, and what they must find on the forge when it is over."""

import random
import time
from collections import Counter
from dataclasses import replace

from coralbot.bot.messages import MARKER
from coralbot.bot.messages.replies import REMINDER_MARKER, VACANCY_MARKER
from coralbot.domain import DAY, Repo
from coralbot.sandbox.playback import put_history
from coralbot.sandbox.sample import LABEL_DESCRIPTIONS, generate_history

OWNERS = ("north", "south")
OPENING_SHARE = 0.15
ACTIVE_PULLS = 25
ADD_SECONDS = 4
# The second tenant's settings.
FOLLOWING_UP = f"""
mode: request
reviewers: {{request_count: 1}}
follow_up: {{remind_after: 2s, add_after: {ADD_SECONDS}s, skip_weekends: false}}
"""
LEAVING_SHARE = 0.15


class Crowd:
    """Nobody reviews or closes a pull request before the bot has answered, so every one is eligible."""

    def __init__(self, forge, seed, past):
        self.forge, self._rng = forge, random.Random(seed)
        history = generate_history(past, seed, end=int(time.time()) - DAY)
        for owner in OWNERS:
            put_history(forge, [replace(change, repo=Repo(f"{owner}/shop")) for change in history])
        self.repos, self._samples = list(forge.state.repos.values()), history
        for repo in self.repos:
            for name in LABEL_DESCRIPTIONS:
                repo.find_label(name) or forge.create_label(repo, name)
        forge.commit(self.repos[1], forge.settings_path, FOLLOWING_UP)
        self.pulls, self._commands, self._removed, self._left = [], [], [], {}

    def act(self):
        forge, rng = self.forge, self._rng
        active = [pull for pull in self.pulls if pull.closed_at is None][-ACTIVE_PULLS:]
        if not active or rng.random() < OPENING_SHARE:
            self._open()
            return
        pull, peer, draw = rng.choice(active), rng.choice(self._samples).author.login, rng.random()
        is_answered = bool(self._suggestions(pull))
        if pull.is_draft:
            forge.set_draft(pull, False)
        elif self._may_leave(pull) and rng.random() < LEAVING_SHARE:
            self._leave(pull)
        elif pull.labels and not pull.reviews and draw < 0.6:
            self._remove_label_and_push(pull)
        elif draw < 0.05:
            self._commands.append((pull, forge.comment(pull, pull.user.login, "/suggest-reviewers help")))
        elif draw < 0.3:
            forge.push(pull, rng.choice(self._samples).files)
        elif is_answered and draw < 0.7:
            forge.review(pull, peer)
        elif is_answered and draw < 0.8:
            forge.close(pull, is_merged=True)
        else:
            forge.comment(pull, peer, "A generated remark.")

    def _may_leave(self, pull):
        return pull.requested and not pull.reviews and pull.closed_at is None and pull not in self._left

    def _leave(self, pull):
        """A requested reviewer passes, or removes their own request."""
        reviewer = self._left[pull] = pull.requested[0]
        if self._rng.random() < 0.5:
            self.forge.comment(pull, reviewer.login, "/suggest-reviewers pass")
        else:
            self.forge.request_review(pull, reviewer.login, reviewer.login, is_removal=True)

    def _open(self, repo=None):
        sample, repo = self._rng.choice(self._samples), repo or self._rng.choice(self.repos)
        opening = repo, 100_000 + len(self.pulls), sample.author.login, sample.title, "", sample.files
        self.pulls.append(self.forge.open_pull(*opening, is_draft=self._rng.random() < 0.1))

    def _remove_label_and_push(self, pull):
        """The same files call for the same label again."""
        name = self._rng.choice(pull.labels).name
        self.forge.unlabel(pull, pull.user.login, name)
        self.forge.push(pull, pull.files)
        self._removed.append((pull, name))

    def tempt(self):
        """At the end, so that even a short soak has removed labels, a command and a reminder."""
        for pull in list(filter(self._may_leave, self.pulls))[-2:]:
            self._leave(pull)
        self._open(self.repos[1])
        for pull in [each for each in self.pulls if each.labels and not each.reviews][-3:]:
            self._remove_label_and_push(pull)
        pull = self.pulls[-1]
        self._commands.append((pull, self.forge.comment(pull, pull.user.login, "/suggest-reviewers help")))

    def _ours(self, pull):
        return [each.body for each in pull.comments if each.user is self.forge.state.bot]

    def _suggestions(self, pull):
        return [body for body in self._ours(pull) if body.startswith(MARKER)]

    def _requested(self, pull):
        bot = self.forge.state.bot
        return [each.reviewer for each in pull.review_requests if each.user is bot and not each.is_removal]

    def _has_said(self, pull, marker):
        return any(body.startswith(marker) for body in self._ours(pull))

    def counts(self):
        return {
            "pull requests": len(self.pulls),
            "comments by the bot": sum(len(self._ours(pull)) for pull in self.pulls),
            "commands": len(self._commands),
            "labels removed by people": len(self._removed),
            "reviews requested": sum(len(self._requested(pull)) for pull in self.pulls),
            "reminders": sum(self._has_said(pull, REMINDER_MARKER) for pull in self.pulls),
            "reviewers who left": len(self._left),
        }

    def problems(self):
        live = set(self.pulls)
        for pull in (each for repo in self.repos for each in repo.issues.values()):
            name, due = self.forge.url_of(pull), int(pull in live and not pull.is_draft)
            if (found := len(self._suggestions(pull))) != due:
                yield f"{name} has {found} comments with suggestions, where {due} is due"
            # Each of the bot's comments begins with a marker of its own.
            if max(Counter(body.split("\n")[0] for body in self._ours(pull)).values(), default=0) > 1:
                yield f"{name} has a duplicate comment"
        for pull in self.pulls:
            yield from (f"{self.forge.url_of(pull)} {each}" for each in self._follow_up_problems(pull))
        for pull, label in self._removed:
            if sum(each.event == "labeled" and each.label_name == label for each in pull.events) > 1:
                yield f"{self.forge.url_of(pull)} got {label} back after a person removed it"
        for pull in {pull for pull, _ in self._commands}:
            # A repeat within the cooldown is rightly passed over.
            first = next(comment for each, comment in self._commands if each is pull)
            if len(first.reactions) != 1:
                yield f"{self.forge.url_of(pull)} has a command with {len(first.reactions)} reactions"

    def _follow_up_problems(self, pull):
        requested, left = self._requested(pull), self._left.get(pull)
        # The first request, one more after the wait, and a replacement.
        allowed = 0 if pull.repo is not self.repos[1] else 3 if left else 2
        if len(requested) > allowed or len(set(requested)) < len(requested):
            yield f"has too many requests: {[each.login for each in requested]}"
        if pull.reviews or pull.closed_at is not None or not requested:
            return
        if left in pull.requested:
            yield "still waits for a reviewer who left"
        if left and len(requested) < 2 and not self._has_said(pull, VACANCY_MARKER):
            yield "has nobody in place of a reviewer who left"
        silent = [each for each in pull.requested if each not in {note.user for note in pull.comments}]
        if silent and not self._has_said(pull, REMINDER_MARKER):
            yield "has no reminder"
