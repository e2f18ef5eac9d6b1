"""The sensors that read GitHub's logs into the ledger, and that show the ledger's results on the assets."""

import hashlib
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime, timedelta
from itertools import chain
from typing import Any

import dagster as dg
from msgspec.structs import replace

from fsc_orchestration.dbt.manifest.lineage import Lineage
from fsc_orchestration.dbt.manifest.parser import dotted
from fsc_orchestration.dbt.results.catalog import models_of, removed_models, save_models
from fsc_orchestration.dbt.results.collector import LogCollector
from fsc_orchestration.defs import resources
from fsc_orchestration.defs.asset_keys import asset_key
from fsc_orchestration.defs.dbt import display
from fsc_orchestration.defs.internals import asset_events
from fsc_orchestration.defs.internals.storage import lasting_instance
from fsc_orchestration.defs.resources import OURS
from fsc_orchestration.defs.scheduler.display import JOB_TAGS, LINK_TAG
from fsc_orchestration.health.build_times import BuildTimes
from fsc_orchestration.health.model_checks import ModelCache
from fsc_orchestration.health.model_state import RANK, ModelHealth, ModelState
from fsc_orchestration.ledger import models, node_results
from fsc_orchestration.ledger.database import Ledger
from fsc_orchestration.ledger.models import Shown
from fsc_orchestration.ledger.node_results import NodeResult, Status
from fsc_orchestration.schedules.model import Key, Problem
from fsc_orchestration.times import utc_now

_RED = (ModelState.FAILED, ModelState.SKIPPED)
_SECONDS_A_TICK, _BATCH = 15, 200
_MOST_MODELS_LISTED = 500


@dg.sensor(minimum_interval_seconds=15, default_status=dg.DefaultSensorStatus.RUNNING)
def fsc_dbt_github_runs() -> dg.SkipReason:
    """Reads each finished run's log, and saves in the ledger what dbt built, failed or skipped."""
    count = LogCollector(resources.config(), resources.ledger(), resources.github()).run()
    return dg.SkipReason(f"Read the logs of {count} runs.")


def models_sensor(lineage: Lineage, problems: Sequence[Problem]) -> dg.SensorDefinition:
    publishers: list[Publisher] = []

    @dg.sensor(minimum_interval_seconds=10, default_status=dg.DefaultSensorStatus.RUNNING)
    def fsc_dbt_models(context: dg.SensorEvaluationContext) -> dg.SkipReason:
        """Shows each model's results and state, as the ledger has them, on its asset."""
        if not publishers:
            assert context.repository_def
            instance, keep = lasting_instance(context), resources.config().retention.dagster
            publishers.append(Publisher(resources.ledger(), instance, context.repository_def, lineage, keep))
            try:
                publishers[0].show_manifests(problems)
            except BaseException:
                publishers.clear()
                raise
        return dg.SkipReason(f"Changes shown: {publishers[0].run(utc_now())}.")

    return fsc_dbt_models


class Publisher:
    """Tells Dagster what has changed. Events are written before they are noted, so a crash loses none."""

    def __init__(
        self,
        ledger: Ledger,
        instance: dg.DagsterInstance,
        repository: dg.RepositoryDefinition,
        lineage: Lineage,
        retention: timedelta,
    ) -> None:
        self._ledger, self._instance, self._lineage, self._retention = ledger, instance, lineage, retention
        self._graph = repository.asset_graph
        self._checks = set(self._graph.asset_check_keys)
        self._keys = {dotted(key): dg.AssetKey(key) for key in (*lineage.built, *lineage.outside)}
        self._cache = ModelCache()
        self._listed: dict[Key, Collection[str]] = {}
        self._is_behind = False

    def show_manifests(self, problems: Sequence[Problem]) -> None:
        """Bring the ledger and the catalog in step with the manifests that were loaded."""
        in_doubt = {problem.repo for problem in problems}
        with self._ledger.read() as db:
            removed = removed_models(db, models_of(self._lineage), in_doubt)
        # Dagster's catalog lists any asset with a history, defined or not.
        gone = (dg.AssetKey(model.relation.rsplit(".", 2)) for model in removed)
        self._instance.wipe_assets([key for key in gone if not self._graph.has(key)])
        with self._ledger.write() as db:
            save_models(db, self._lineage, in_doubt)
        for repo in in_doubt:
            key = dg.AssetCheckKey(display.manifest_key(repo), display.HEALTH_CHECK)
            self._report_check(key, **display.check_of_manifest([p for p in problems if p.repo == repo]))

    def run(self, now: datetime) -> int:
        """Show changes for a few seconds at most, and return how many there were."""
        deadline, count = time.monotonic() + _SECONDS_A_TICK, 0
        with self._ledger.turn("dbt-models") as is_ours:
            with self._ledger.read() as db:
                if not (is_ours and (self._cache.refresh(db, now) or self._is_behind)):
                    return 0
            self._is_behind = True
            for shown in chain(self._show_results(now), self._show_states(now), self._show_workflows(now)):
                count += shown
                if time.monotonic() > deadline:
                    return count
            self._is_behind = False
        return count

    def _show_results(self, now: datetime) -> Iterator[int]:
        results = None
        while results is None or len(results) == _BATCH:
            with self._ledger.read() as db:
                results = node_results.unshown(db, _BATCH)
            for result in results:
                if not result.is_native and (key := self._keys.get(result.relation)):
                    self._show_result(key, result, now)
            if results:
                with self._ledger.write() as db:
                    node_results.mark_shown(db, results)
            yield len(results)

    def _show_result(self, key: dg.AssetKey, result: NodeResult, now: datetime) -> None:
        health = self._cache.health.get(result.relation)
        if result.test:
            fields = display.check_of_test(result)
            fields["metadata"] |= display.run_link(result.run_url)
            self._report_check(dg.AssetCheckKey(key, result.test), **fields)
        elif result.status is Status.BUILT:
            metadata = display.result_metadata(result) | display.run_link(result.run_url)
            metadata["workflow"] = dg.MetadataValue.asset(asset_key(Key(result.repo, result.workflow or "")))
            self._report_build(key, metadata | display.next_build(health, now), min(result.finished_at, now))
        elif result.last_built_at and self._last_build_shown(key) < result.last_built_at.timestamp() - 1:
            # It was built and has failed again since the last tick.
            self._report_build(key, {}, min(result.last_built_at, now))

    def _show_states(self, now: datetime) -> Iterator[int]:
        with self._ledger.read() as db:
            shown = models.shown(db)
        health = self._cache.health
        notable = {name for name, each in health.items() if _needs_telling(each)}
        changes = {}
        for relation in sorted((notable | shown.keys()) & self._keys.keys()):
            old = shown.get(relation)
            if (new := self._to_show(relation, old, now)) != old:
                changes[relation] = new
        # Failures first, each run's together, so that they share one run in Dagster.
        batches: dict[str | None, list[str]] = defaultdict(list)
        for relation in sorted(
            changes, key=lambda name: (changes[name].state not in _RED, RANK[ModelState(changes[name].state)])
        ):
            is_red = changes[relation].state in _RED
            batches[health[relation].run_url or "" if is_red else None].append(relation)
        for relations in batches.values():
            for start in range(0, len(relations), _BATCH):
                batch = {relation: changes[relation] for relation in relations[start : start + _BATCH]}
                self._show_batch(batch, shown, now)
                with self._ledger.write() as db:
                    models.save_shown(db, batch)
                yield len(batch)

    def _to_show(self, relation: str, old: Shown | None, now: datetime) -> Shown:
        health = self._cache.health.get(relation)
        state = health.state if health else ModelState.OK
        parts: list[object] = [state, health and (health.detail, _is_stopped(health))]
        if health and state is not ModelState.OK:
            # Shown again before Dagster prunes the failed run, or the check leaves the definitions.
            period = min(self._retention / 2, timedelta(days=1))
            parts += [
                now.timestamp() // period.total_seconds(),
                state is ModelState.OUT_OF_DATE or health.run_url,
            ]
        summary = _digest(parts)
        needs_check = health is not None and _is_troubled(health)
        is_new = old is None or old.summary != summary
        has_check = dg.AssetCheckKey(self._keys[relation], display.HEALTH_CHECK) in self._checks
        # Dagster drops a check's result at the next build, unless neither belongs to a run.
        native_build = health and health.result and health.result.is_native and health.built_at
        return Shown(
            state=state,
            summary=summary,
            check_summary=_digest([summary, native_build]) if has_check else None,
            troubled_at=now if needs_check and is_new else old.troubled_at if old else None,
        )

    def _show_batch(self, batch: dict[str, Shown], shown: dict[str, Shown], now: datetime) -> None:
        errors, run_url = {}, None
        for relation, new in batch.items():
            key, health, old = self._keys[relation], self._cache.health.get(relation), shown.get(relation)
            if new.check_summary and new.check_summary != (old and old.check_summary):
                check = dg.AssetCheckKey(key, display.HEALTH_CHECK)
                self._report_check(check, **display.check_of_health(health, now))
            if old and old.summary == new.summary:
                continue
            self._observe(key, display.headline(health), display.health_metadata(health, now))
            if health and new.state in _RED:
                errors[key], run_url = f"{relation}: {display.headline(health)}", health.run_url
            elif old and old.state in _RED:
                asset_events.clear_failure(self._instance, key)
        if errors:
            tags = JOB_TAGS | ({LINK_TAG: run_url} if run_url else {})
            asset_events.report_failures(self._instance, errors, tags, display.run_link(run_url))

    def _show_workflows(self, now: datetime) -> Iterator[int]:
        facts = self._cache.facts
        times = BuildTimes(facts.schedules, facts.builders, facts.pauses, now)
        built: dict[Key, set[str]] = defaultdict(set)
        for builder in (each for each in facts.builders if each.key in facts.schedules):
            built[builder.key].update(name for name in builder.builds if name in self._keys)
            window = times.window_seconds(builder)
            if window != builder.window_seconds:
                with self._ledger.write() as db:
                    models.save_window(db, replace(builder, window_seconds=window))
        for key, names in built.items():
            if names != self._listed.get(key):
                yield self._list_models(asset_key(key), sorted(names))
                self._listed[key] = names

    def _list_models(self, workflow: dg.AssetKey, names: Sequence[str]) -> bool:
        listed = dg.MetadataValue.json(names[:_MOST_MODELS_LISTED])
        metadata: dict[str, Any] = {"model count": len(names), "models": listed}
        return asset_events.observe_workflow(self._instance, workflow, metadata, OURS)

    def _last_build_shown(self, key: dg.AssetKey) -> float:
        event = self._instance.get_latest_materialization_event(key)
        return event.timestamp if event else 0

    def _report_build(self, key: dg.AssetKey, metadata: dict[str, Any], at: datetime) -> None:
        build = dg.AssetMaterialization(key, metadata=metadata, tags={OURS: "true"})
        asset_events.report_build(self._instance, build, at)
        asset_events.thin_events(self._instance, key, dg.DagsterEventType.ASSET_MATERIALIZATION, OURS)

    def _observe(self, key: dg.AssetKey, text: str, metadata: dict[str, Any]) -> None:
        self._instance.report_runless_asset_event(
            dg.AssetObservation(key, text, metadata, tags={OURS: "true"})
        )
        asset_events.thin_events(self._instance, key, dg.DagsterEventType.ASSET_OBSERVATION, OURS)

    def _report_check(self, key: dg.AssetCheckKey, **fields: Any) -> None:
        if key in self._checks:
            result = dg.AssetCheckEvaluation(asset_key=key.asset_key, check_name=key.name, **fields)
            self._instance.report_runless_asset_event(result)
            asset_events.thin_check_results(self._instance, key)


def _is_troubled(health: ModelHealth) -> bool:
    """Dagster already shows a model without any result as grey."""
    return health.state is not ModelState.OK and not (
        health.state is ModelState.UNKNOWN and not health.result
    )


def _is_stopped(health: ModelHealth) -> bool:
    return bool(health.builders) and health.next_build_at is None


def _needs_telling(health: ModelHealth) -> bool:
    return _is_troubled(health) or _is_stopped(health)


def _digest(parts: Sequence[object]) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]
