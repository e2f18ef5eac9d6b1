"""The report's figures, against values worked out on paper and with plain loops."""

import base64
import json
import re
from datetime import UTC, datetime, timedelta
from random import Random
from statistics import median
from xml.etree import ElementTree

import pytest

from fsc_orchestration.config import load_config
from fsc_orchestration.health.recent_slots import is_result, settled_at
from fsc_orchestration.ledger import models, node_results, slots
from fsc_orchestration.ledger.database import open_ledger
from fsc_orchestration.ledger.model import Cause, Request, Slot, State
from fsc_orchestration.ledger.models import Builder, Model
from fsc_orchestration.ledger.node_results import NodeResult, Status
from fsc_orchestration.report.trends import AfterHint, Flaky, RunTime, Slowdown, SlowModel, read_trends
from fsc_orchestration.schedules.model import Key
from fsc_orchestration.testing.github import Outcome
from tests.product.harness import Product
from tests.servers import postgres
from tests.simulation.rig import REPO, Rig

SINCE, DAY = datetime(2027, 1, 4, tzinfo=UTC), timedelta(days=1)
OK, FAILED = State.SUCCEEDED, State.FAILED


def slot(workflow, hour, state=OK, *, lag=1, took=60, **more):
    """`hour` counts from the period's start. With no `lag`, it was never sent."""
    due_at = SINCE + timedelta(hours=hour)
    if lag is not None:
        sent_at = due_at + timedelta(seconds=lag)
        more |= {"sent_at": sent_at, "started_at": sent_at, "ended_at": sent_at + timedelta(seconds=took)}
    return Slot(repo=REPO, workflow=workflow, due_at=due_at, state=state, **more)


@pytest.fixture
def rig(tmp_path):
    with Rig(tmp_path) as rig:
        yield rig


def trends_of(rig, history, keys=None):
    with rig.ledger.write() as db:
        slots.add(db, history)
        return read_trends(db, keys, SINCE, SINCE + DAY)


def test_the_totals_of_a_small_history(rig):
    trends = trends_of(
        rig,
        [
            slot("a", -1, FAILED),
            slot("a", 0, FAILED),
            slot("a", 1),
            slot("a", 2, lag=300),
            slot("a", 3, State.TOO_LATE, lag=None),
            slot("a", 4, State.PAUSED, lag=None),
            slot("a", 5, State.CANCELLED, cancelled_by="me"),
            slot("a", 6, lag=900, cause=Cause.MANUAL),
            slot("a", 24),
        ],
    )
    now = trends.now

    assert (now.due, now.on_time_share, now.median_lag_seconds, now.p95_lag_seconds) == (5, 0.6, 1, 300)
    assert (now.results, now.success_share, now.run_seconds) == (5, 0.6, 300)
    assert (now.recoveries, now.median_recovery_seconds) == (2, (7200 + 10_800 + 960) / 2)
    assert (trends.before.success_share, trends.before.median_recovery_seconds) == (0, None)
    assert [(day.succeeded, day.failed, day.late) for day in trends.days] == [(3, 2, 2)]
    assert trends.repos == [RunTime(REPO, 5, 300, 60)]


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_a_random_history_agrees_with_plain_loops(tmp_path, request, database):
    random, states = Random(7), [OK] * 6 + [FAILED, FAILED, State.CANCELLED, State.SKIPPED]
    history = [
        slot(
            name,
            hour / 4,
            random.choice(states),
            lag=random.uniform(0, 80),
            took=random.randrange(1, 2000),
            request=row,
        )
        for hour in range(-96, 96)
        for name in "abc"
        for row in [Request(inputs={"mode": random.choice("xy")})]
    ]
    recoveries, failing_since = [], {}
    for each in sorted(filter(is_result, history), key=settled_at):
        if each.state is not OK:
            failing_since.setdefault((each.key, each.work), each.ended_at)
        elif (began := failing_since.pop((each.key, each.work), None)) and each.due_at >= SINCE:
            recoveries.append((each.ended_at - began).total_seconds())
    own = [each for each in history if each.due_at >= SINCE]
    env = {"FSC_DATABASE_URL": request.getfixturevalue("database_url")} if database == "postgres" else {}
    with Rig(tmp_path, env=env) as rig:
        now = trends_of(rig, history).now

    assert (now.recoveries, now.median_recovery_seconds) == (
        len(recoveries),
        pytest.approx(median(recoveries)),
    )
    assert now.median_lag_seconds == pytest.approx(median(each.lag.total_seconds() for each in own))
    assert now.on_time_share == pytest.approx(sum(e.lag <= timedelta(minutes=1) for e in own) / len(own))
    assert now.success_share == pytest.approx(sum(e.state is OK for e in own) / sum(map(is_result, own)))
    assert now.run_seconds == pytest.approx(sum(each.duration.total_seconds() for each in own))


@pytest.fixture
def database_url():
    with postgres() as server:
        yield server.url


def test_only_a_row_that_got_slower_is_slower_and_only_relapses_are_flaky(rig):
    full = Request(inputs={"mode": "full"})
    trends = trends_of(
        rig,
        [
            *(slot("grew", hour, took=100 if hour < 0 else 200) for hour in range(-4, 4)),
            *(slot("new_row", hour) for hour in range(-4, 3)),
            *(slot("new_row", hour, took=5000, request=full) for hour in range(3, 12)),
            *(slot("broken", hour, OK if hour < 1 else FAILED) for hour in range(10)),
            *(slot("flaky", hour, FAILED if hour % 2 else OK, attempt=1 + (hour == 4)) for hour in range(5)),
        ],
    )

    assert trends.slower == [Slowdown(f"{REPO}/grew", 200, 100)]
    assert trends.flaky == [Flaky(f"{REPO}/flaky", 5, 2, 1)]


def test_run_time_counts_every_attempt(rig):
    rig.schedule("a,0 10 * * *,2", columns="retries", script=Outcome("failure", duration=40))
    rig.run_until("10:15")

    assert (rig.slots()[0].attempt, trends_of(rig, []).now.run_seconds) == (3, 3 * 40)


def test_a_minute_offset_between_workflows_that_lineage_links_is_a_hint(rig):
    rig.schedule("load,0 * * * *", "marts,20 * * * *", "unrelated,20 * * * *", "daily,20 3 * * *")
    reads = {"load": (), "marts": ("db.load",), "unrelated": (), "daily": ("db.load",)}
    with rig.ledger.write() as db:
        models.save(
            db, [Model(f"db.{name}", REPO, name, "model", parents) for name, parents in reads.items()], []
        )
        for name in reads:
            models.save_builder(db, Builder(repo=REPO, workflow=name, work="", builds=(f"db.{name}",)))
        built = {"repo": REPO, "status": Status.BUILT, "finished_at": SINCE}
        node_results.save(
            db, [NodeResult(relation=f"db.{n}", seconds=len(n), workflow=n, **built) for n in reads]
        )
    history = [
        *(slot("load", hour, lag=0, took=1500 if hour == 2 else 300) for hour in range(10)),
        *(slot(name, hour + 1 / 3) for hour in range(10) for name in ("marts", "unrelated")),
        slot("daily", 3 + 1 / 3),
    ]

    assert trends_of(rig, history).after_hints == [
        AfterHint(f"{REPO}/marts", f"{REPO}/load", 1200, 900, 1, 10)
    ]
    assert trends_of(rig, [], {Key(REPO, "marts")}).slowest_models == [SlowModel("db.marts", REPO, 5)]


@pytest.fixture
def product(tmp_path):
    (tmp_path / "fsc.toml").write_text(f'[[repo]]\nname = "{REPO}"\n')
    return Product(tmp_path, "http://127.0.0.1:9")


def test_an_empty_ledger_shows_nothing_as_good(product):
    said = product.fsc("report").stdout
    product.fsc("report", "--out", "report.html")

    assert re.search(r"Success rate +unknown", said)
    assert (product.folder / "report.html").read_text().count("<b>unknown</b>") == 5


def test_the_three_forms_agree_and_names_stay_text(product):
    name = "<img src=x onerror=alert(1)>&"
    with open_ledger(load_config(product.folder / "fsc.toml", product.env)).write() as db:
        slots.add(db, [slot(name, 1), slot(name, 2, FAILED), slot("b", 1), slot("b", 2)])
    period = ["report", "--days", "1", "--to", "2027-01-05"]
    figures = json.loads(product.fsc(*period, "--json", "--out", "report.html").stdout)
    page = (product.folder / "report.html").read_text()
    charts = [base64.b64decode(each) for each in re.findall(r'src="data:[^,]*,([^"]*)"', page)]

    assert (figures["now"]["success_share"], "75.0%" in page) == (0.75, True)
    assert re.search(r"Success rate +50.0%", product.fsc(*period, name).stdout)
    assert (name in page, "<script" in page, "http" in page.replace("http-equiv", "")) == (
        False,
        False,
        False,
    )
    assert f"{REPO}/{name}" in "".join(ElementTree.fromstring(charts[-1]).itertext())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--to", "soon"], "is not a time"),
        (["--to", "0001-01-01"], "year"),
        (["--out", "no/r.html"], "cannot be"),
    ],
)
def test_bad_options_get_a_plain_message(product, arguments, message):
    done = product.fsc("report", *arguments, check=False)

    assert (done.returncode, message in done.stderr, "Traceback" in done.stderr) == (1, True, False)
