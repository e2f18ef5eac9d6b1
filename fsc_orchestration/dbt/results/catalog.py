"""Keeping the ledger's copy of the models in step with the manifests."""

from collections.abc import Collection, Mapping

from sqlalchemy import Connection

from fsc_orchestration.dbt.manifest.lineage import Lineage
from fsc_orchestration.dbt.manifest.parser import Node, dotted
from fsc_orchestration.ledger import models, node_results
from fsc_orchestration.ledger.models import Model
from fsc_orchestration.ledger.node_results import SOURCE_FRESHNESS


def models_of(lineage: Lineage) -> dict[str, Model]:
    def model(repo: str, node: Node, parents: tuple[str, ...]) -> Model:
        return Model(dotted(node.key), repo, node.name, node.kind, parents, node.max_age_seconds)

    indexes = reversed(lineage.indexes.items())
    sources = [model(repo, source, ()) for repo, index in indexes for source in index.sources]
    built = [model(repo, node, tuple(map(dotted, node.parents))) for repo, node in lineage.built.values()]
    return {each.relation: each for each in (*sources, *built)}


def removed_models(db: Connection, current: Mapping[str, Model], in_doubt: Collection[str]) -> list[Model]:
    """`in_doubt` are the repos with a manifest that cannot be read. Their models are kept as they were."""
    stored = models.read(db).values()
    return [model for model in stored if model.relation not in current and model.repo not in in_doubt]


def save_models(db: Connection, lineage: Lineage, in_doubt: Collection[str]) -> None:
    """Store what the manifests hold, and forget the results of models and tests that they no longer do."""
    current, stored = models_of(lineage), models.read(db)
    removed = [model.relation for model in removed_models(db, current, in_doubt)]
    # While its own manifest is unreadable, a model looks like a mere source to the repos that read it.
    held = {model.relation for model in stored.values() if model.repo in in_doubt and not model.is_source}
    changed = [
        model
        for relation, model in current.items()
        if model != stored.get(relation) and not (model.is_source and relation in held)
    ]
    if changed or removed:
        models.save(db, changed, removed)
    now_sources = [model.relation for model in changed if model.is_source and model.relation in stored]
    node_results.forget_relations(db, removed + now_sources)
    tests = [test for test in node_results.of_unpassed_tests(db) if test.test != SOURCE_FRESHNESS]
    repos = {test.repo for test in tests} & (lineage.indexes.keys() - set(in_doubt))
    existing = {(dotted(t.on), t.check) for repo in repos for t in lineage.indexes[repo].tests if t.on}
    node_results.forget(db, [t for t in tests if t.repo in repos and (t.relation, t.test) not in existing])
