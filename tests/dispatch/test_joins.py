from fsc_orchestration.testing.github import Outcome
from tests.health.watched import WatchedRig


def test_a_join_runs_once_when_both_have_succeeded_since_it_last_ran(rig):
    rig.schedule("a,* * * * *,", 'b,"1,3 * * * *",', "c,,a & b", columns="after", script=Outcome(duration=5))
    rig.workflow("b").script = Outcome(duration=25)
    rig.stand_in.clock_skew = 40
    rig.run_until("10:02:50", every=10)
    assert len(rig.runs("c")) == 1

    rig.restart()
    rig.run_until("10:04:30", every=10)
    pairs = zip(rig.runs("b"), rig.runs("c"), strict=True)
    assert [c.created_at >= b.ended_at for b, c in pairs] == [True, True]


def test_a_workflow_that_never_comes_shows_in_health_once_it_is_overdue(tmp_path):
    with WatchedRig(tmp_path) as rig:
        rows = ("a,0 10 * * *,,", 'b,"2,5 10 * * *",,1m', "c,,a & b,")
        rig.schedule(*rows, columns="after,timeout", script=Outcome(duration=5))
        rig.flip("*/b", on=False, until=rig.at("10:04"))
        rig.run_until("10:03", every=20)
        assert rig.condition("c") == "new"

        rig.run_until("10:03:20", every=20)
        assert rig.condition("c") == "waiting for upstream"
        assert rig.report().schedules[0].detail.endswith("for a success of acme/models/b.")

        rig.run_until("10:06", every=20)
        assert rig.condition("c") == "ok"
