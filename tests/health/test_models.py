"""Overdue models and warnings, through the real dispatcher and monitor on a simulated clock."""

from datetime import timedelta

import pytest
from msgspec.structs import replace

from fsc_orchestration.dbt.manifest.lineage import Lineage
from fsc_orchestration.dbt.manifest.parser import index_manifest
from fsc_orchestration.dbt.results.catalog import save_models
from fsc_orchestration.dbt.results.log_parser import Result
from fsc_orchestration.dbt.results.store import Origin, RunResults, save_results, save_run_end
from fsc_orchestration.health.build_times import BuildTimes
from fsc_orchestration.health.model_state import going_stale, judge_models, read_model_facts
from fsc_orchestration.ledger import slots
from fsc_orchestration.ledger.node_results import Status
from fsc_orchestration.schedules.model import Key
from fsc_orchestration.testing.github import Outcome
from tests.dbt.manifests import manifest, model, source
from tests.simulation.rig import REPO

_ORDERS = source("db.main.orders")
_READER = manifest(_ORDERS, model("report", _ORDERS, place="bi.main.report"))
OVERDUE = "db.main.orders of acme/models is overdue"


class Dbt:
    """Stands in for the log collector. `selects` says which models each workflow's runs build."""

    def __init__(self, rig):
        self.rig, self.selects, self.also, self._revision = rig, {"core": ["orders", "users"]}, [], 0
        self.define(model("orders"), model("users"))
        rig.after_tick.append(self._collect)

    def define(self, *nodes):
        indexes = {REPO: index_manifest(manifest(*nodes)), "acme/bi": index_manifest(_READER)}
        self.rig.set(save_models, Lineage(indexes), ())

    def facts(self):
        with self.rig.ledger.read() as db:
            return read_model_facts(db)

    def health(self, relation="db.main.orders"):
        return judge_models(self.facts(), self.rig.clock())[relation]

    def _collect(self):
        with self.rig.ledger.write() as db:
            for slot in slots.changed_since(db, self._revision, 1_000):
                self._revision = slot.revision
                if slot.conclusion:
                    names = self.selects[slot.workflow] if slot.conclusion == "success" else []
                    built = [Result(name=n, key=("db", "main", n), status=Status.BUILT) for n in names]
                    origin = Origin(repo=slot.repo, workflow=slot.workflow, run_url=slot.run_url)
                    save_results(db, origin, built + self.also, slot.ended_at)
                    run = RunResults(results=built, conclusion=slot.conclusion, ended_at=slot.ended_at)
                    save_run_end(db, slot, origin, run)


@pytest.fixture
def dbt(rig):
    rig.schedule("core,0 * * * *", script=Outcome(duration=120))
    dbt = Dbt(rig)
    run_until(rig, "10:30")
    return dbt


def run_until(rig, end, every=300):
    """With ticks over 100 seconds apart, health allows for a scheduler that has just woken."""
    rig.run_until(end, every=every)


def test_a_built_model_has_a_builder_a_next_build_and_a_deadline(rig, dbt):
    orders = dbt.health()

    assert (orders.state, orders.builders) == ("ok", (Key(REPO, "core"),))
    assert orders.next_build_at == rig.at("11:00")
    assert rig.at("11:18") <= orders.overdue_at <= rig.at("11:20")  # Twice its 2 minutes, and 15 more.


def test_a_model_dropped_from_its_selector_alerts_once_and_recovers(rig, dbt, hook):
    dbt.selects["core"] = ["users"]

    run_until(rig, "11:15")
    assert (dbt.health().state, hook.titles) == ("ok", [])
    run_until(rig, "13:30")
    assert (dbt.health().state, dbt.health("bi.main.report").state) == ("overdue", "out of date")
    assert hook.titles == [OVERDUE]
    assert "acme/models/core succeeds, but no longer builds it." in hook.bodies[0]

    dbt.selects["core"] = ["users", "orders"]
    run_until(rig, "14:10")
    assert hook.titles == [OVERDUE, f"Resolved: {OVERDUE}"]


def test_an_edited_row_answers_for_what_it_built_before(rig, dbt, hook):
    rig.workflow("core").inputs = {"select": {}}
    rig.schedule("core,0 * * * *,select=users", columns="inputs")
    dbt.selects["core"] = ["users"]

    run_until(rig, "11:30")

    assert hook.titles == [OVERDUE]


def test_a_removed_model_is_no_incident(rig, dbt, hook):
    dbt.selects["core"] = ["users"]
    dbt.define(model("users"))

    run_until(rig, "12:30")

    assert hook.titles == []


def test_a_model_that_another_workflow_builds_too_is_not_dropped(rig, dbt, hook):
    rig.schedule("core,0 * * * *", "nightly,40 10 * * *")
    dbt.selects = {"core": ["users"], "nightly": ["orders"]}

    run_until(rig, "12:30")

    assert (dbt.health().state, dbt.health().builders, hook.titles) == ("ok", (Key(REPO, "nightly"),), [])


def test_a_model_that_sits_out_some_runs_alerts_only_the_first_time(rig, dbt, hook):
    for hour in range(11, 17):
        dbt.selects["core"] = ["users", "orders"] if hour % 3 == 1 else ["users"]
        run_until(rig, f"{hour}:30")

    assert hook.titles == [OVERDUE, f"Resolved: {OVERDUE}"]


def test_a_failing_workflow_has_only_its_own_incident(rig, dbt, hook):
    rig.workflow("core").script = Outcome("failure")

    run_until(rig, "12:30")

    assert (dbt.health().state, hook.titles) == ("skipped", ["acme/models/core failed"])


def test_a_model_dropped_after_a_failure_is_not_forgotten(rig, dbt, hook):
    rig.workflow("core").script = Outcome("failure")
    run_until(rig, "11:30")
    rig.workflow("core").script, dbt.selects["core"] = Outcome(), ["users"]

    run_until(rig, "12:30")

    assert hook.titles == ["acme/models/core failed", "acme/models/core has recovered", OVERDUE]


@pytest.mark.parametrize("meta", [{}, {"fsc_overdue_after": "70m"}], ids=["by its schedule", "by its meta"])
def test_a_pause_makes_a_model_overdue_and_sends_nothing(rig, dbt, hook, meta):
    dbt.define(model("orders", meta=meta), model("users"))
    rig.flip(on=False)

    run_until(rig, "12:10")
    assert (dbt.health().detail, dbt.health().next_build_at) == ("acme/models/core is paused or off.", None)
    rig.flip(on=True)
    run_until(rig, "12:20", every=60)
    run_until(rig, "13:10")

    assert (dbt.health().state, hook.titles) == ("ok", [])


def test_downtime_sends_only_its_own_notice(rig, dbt, hook):
    dbt.define(model("orders", meta={"fsc_overdue_after": "90m"}), model("users"))
    rig.down_until("15:20")

    run_until(rig, "15:35", every=60)

    assert hook.titles == ["The scheduler was down, and missed 5 slots"]


@pytest.mark.parametrize(
    "own",
    [
        {"meta": {"fsc_overdue_after": "40m"}},
        {"config": {"freshness": {"build_after": {"count": 20, "period": "minute"}}}},
    ],
    ids=["meta", "freshness"],
)
def test_a_models_own_limit_replaces_its_schedules(rig, dbt, hook, own):
    dbt.define(model("orders", **own), model("users"))

    run_until(rig, "10:41", every=60)
    assert dbt.health().state == "ok"
    run_until(rig, "10:50", every=60)
    assert hook.titles == [OVERDUE]


def test_a_model_may_never_be_overdue(rig, dbt, hook):
    dbt.define(model("orders", meta={"fsc_overdue_after": "never"}), model("users"))
    dbt.selects["core"] = ["users"]

    run_until(rig, "12:30")

    assert (dbt.health().state, hook.titles) == ("ok", [])


@pytest.mark.parametrize("asks", [True, False])
def test_warnings_alert_a_repo_that_asks(rig, dbt, hook, asks):
    rig.configure(repos=(replace(rig.config.repos[0], alert_on_warnings=asks),))
    test = Result(name="unique_id", key=("db", "main", "orders"), is_test=True, status=Status.WARNED)
    dbt.also = [replace(test, failing_rows=2), replace(test, is_freshness=True)]

    run_until(rig, "11:10")
    assert dbt.health().state == "warned"
    dbt.also = [replace(each, status=Status.PASSED) for each in dbt.also]
    run_until(rig, "12:10")

    title = "dbt has 2 warnings in acme/models"
    assert hook.titles == [title, f"Resolved: {title}"] * asks
    assert not asks or "db.main.orders: unique_id warned with 2 rows" in hook.bodies[0]


def test_a_pause_leaves_stale_what_its_followers_build_and_nothing_else_does(rig, dbt):
    rig.schedule("core,0 * * * *,", "marts,,core", "spare,0 * * * *,", columns="after")
    dbt.selects = {"core": ["users"], "marts": ["orders"], "spare": ["users"]}
    run_until(rig, "11:20")
    assert rig.at("12:02") <= dbt.health().next_build_at <= rig.at("12:03")
    rig.flip("*/core", on=False)

    own, readers = going_stale(dbt.facts(), [Key(REPO, "core")], rig.clock())

    assert [[each.relation for each in part] for part in (own, readers)] == [
        ["db.main.orders"],
        ["bi.main.report"],
    ]


@pytest.mark.parametrize(
    ("cron", "gap"),
    [
        ("*/10 * * * *", timedelta(minutes=10)),
        ("0 9-17 * * 1-5", timedelta(hours=64)),
        ("0 0 1 * *", timedelta(days=31)),
    ],
)
def test_the_window_covers_the_longest_gap_between_slots(rig, dbt, cron, gap):
    rig.schedule(f"core,{cron}")
    facts = dbt.facts()

    times = BuildTimes(facts.schedules, facts.builders, facts.pauses, rig.clock())

    assert (
        timedelta(minutes=18)
        <= timedelta(seconds=times.window_seconds(facts.builders[0])) - gap
        <= timedelta(minutes=30)
    )
