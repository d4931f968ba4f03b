"""Which label models a tenant needs, and which of them may answer in a public repository.

The `labels` model learns from all of a tenant's repositories. Where some are private and some public,
the `public-labels` model learns from the public ones alone.
"""

from coralbot.domain import UserError
from coralbot.models.labels.manifest import LabelManifest, read_manifest
from coralbot.storage.data_folder import Tenant
from coralbot.storage.graph import Graph
from coralbot.storage.graph.public_history import has_only_public_repos, is_public, repos_with_changes
from coralbot.storage.model_registry import Model, ModelKind

PUBLIC_PREFERENCE = (ModelKind.PUBLIC_LABELS, ModelKind.LABELS)


def needed_kinds(tenant: Tenant) -> list[ModelKind]:
    """Return the kinds of model to train. The last is for the public repositories, if there are any."""
    repos = repos_with_changes(tenant.graph)
    if all(repo.is_private for repo in repos):
        return [ModelKind.REVIEWERS, ModelKind.LABELS]
    if any(repo.is_private for repo in repos):
        return list(ModelKind)
    # A tenant whose last private repository has gone keeps the model that already serves its public ones.
    has_public_model = bool(tenant.registry.succession(ModelKind.PUBLIC_LABELS))
    return [ModelKind.REVIEWERS, ModelKind.PUBLIC_LABELS if has_public_model else ModelKind.LABELS]


def serves_only_public(graph: Graph, kind: ModelKind) -> bool:
    return kind is ModelKind.PUBLIC_LABELS or (kind is ModelKind.LABELS and has_only_public_repos(graph))


def why_not_public(manifest: LabelManifest, graph: Graph) -> str | None:
    """Return why this model must not answer in a public repository today, or None if it may."""
    if manifest.answers_nothing:
        return None
    if manifest.public_sources is None:
        return "it may have learned from private data"
    if gone := next((repo for repo in manifest.public_sources if not is_public(graph, repo)), None):
        return f"it learned from {gone.name}, which is no longer public"
    return None


def barred_from_public(tenant: Tenant) -> tuple[Model, str] | None:
    """Return the live model that public repositories may not use, and why, unless they have another.

    It reads manifests alone, so it is cheap enough to ask often.
    """
    live = [model for kind in PUBLIC_PREFERENCE for model in tenant.registry.succession(kind)[:1]]
    if not live or all(repo.is_private for repo in repos_with_changes(tenant.graph)):
        return None
    barred = []
    for model in live:
        try:
            reason = why_not_public(read_manifest(tenant.bundles / model.bundle), tenant.graph)
        except UserError:  # Damage has its own report and remedy.
            return None
        if reason is None:
            return None
        barred.append((model, reason))
    return barred[0]
