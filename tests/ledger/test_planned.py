from fsc_orchestration.ledger import planned
from fsc_orchestration.ledger.model import State


def test_backfills_catch_ups_and_joins_work_on_both_databases(rig):
    rig.schedule("a,30 * * * *,", "b,0 10 * * *,", "c,,a & b", columns="after")
    rig.flip("*/b", on=False, starts_at=rig.at("10:00"), until=rig.at("10:00:20"), catches_up=True)
    rig.backfill("07:00", "09:00", "*/a")
    with rig.ledger.read() as db:
        assert [(each.next.due_at, each.left) for each in planned.backfills(db)] == [(rig.at("07:30"), 2)]

    rig.run_until("10:02", every=10)
    assert [rig.states(name) for name in "abc"] == [[State.SUCCEEDED] * count for count in (2, 1, 1)]
