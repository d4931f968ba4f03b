from coralbot.domain import ForgeKind
from tests.bot.scenes import NEW_FILES, comment, commit, configure, named, opened, writes


def filler(count):
    return [f"assets/{number}.svg" for number in range(count)]


def test_a_long_list_of_files_is_paged_and_one_that_is_cut_short_is_said_to_be(shop):
    commit(shop, "CODEOWNERS", "/src/ledger/ @dev-20\n")
    configure(shop, "reviewers: {most_files: 5000}")
    paged = opened(shop, files=[*filler(449), *NEW_FILES])
    assert "dev-20" in named(shop, paged) and "partial" not in comment(shop, paged)

    shop.exchanges.clear()
    cut = opened(shop, 1001, files=[*NEW_FILES, *filler(3_200)])
    assert "dev-20" in named(shop, cut) and "a partial list" in comment(shop, cut)
    # GitLab gives diffs 30 to a page.
    assert sum(seen.path.endswith(("/files", "/diffs")) for seen in shop.exchanges) <= (
        34 if shop.forge.kind is ForgeKind.GITLAB else 31
    )


def test_a_diff_that_is_not_there_yet_is_never_read_as_trivial(shop, model):
    pull = shop.open_pull()
    pull.is_diff_ready = False
    shop.settle()
    shop.wait_out(10)
    assert writes(shop) == []

    pull.is_diff_ready = True
    shop.wait_out(60)
    assert len(named(shop, pull)) == 3


def test_settings_and_owners_are_the_base_repositorys_whatever_a_fork_says(stage):
    stage.repo.files["release"] = {"CODEOWNERS": b"* @dev-4\n", stage.forge.settings_path: b"mode: shadow"}
    commit(stage, "CODEOWNERS", "* @dev-3\n")
    pull = stage.open_pull(files=["CODEOWNERS", stage.forge.settings_path])
    stage.repo.files[pull.head_branch] = {
        "CODEOWNERS": b"* @dev-9\n",
        stage.forge.settings_path: b"mode: request\n",
    }
    stage.settle()
    assert named(stage, pull) == ["dev-3"] and pull.requested == []

    stage.forge.retarget(pull, "release", pull.files)
    stage.settle()
    assert named(stage, pull) == ["dev-4"]


def test_an_owner_after_a_hash_counts_only_on_gitlab(stage):
    commit(stage, "CODEOWNERS", "My\\ Docs/ @dev-3 # was @dev-4\n")
    expected = ["dev-3", "dev-4"] if stage.forge.kind is ForgeKind.GITLAB else ["dev-3"]
    assert sorted(named(stage, opened(stage, files=["My Docs/guide.md"]))) == expected


def test_a_bare_path_takes_its_sections_owners_on_gitlab_and_has_none_on_github(stage):
    stage.repo.code_owner_branches.add("main")
    stage.forge.add_team(stage.repo.owner, "writers", ["dev-4", "dev-5"])
    commit(stage, "CODEOWNERS", "* @dev-3\n\n[Docs][2] @example/writers\ndocs/\n")
    pull = opened(stage, files=["docs/guide.md"])
    if stage.forge.kind is ForgeKind.GITHUB:
        assert writes(stage) == []
    else:
        assert sorted(named(stage, pull)) == ["dev-3", "dev-4", "dev-5"]
        assert "2 approvals from `@example/writers` (section `Docs`); `@dev-3`" in comment(stage, pull)
