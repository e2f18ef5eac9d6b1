from datetime import UTC, datetime

from benchmarks.fleet import generate
from tests.simulation.fleet import counted_requests_by_hour
from tests.simulation.rig import Rig


def test_the_fleets_busiest_hour_costs_under_2500_counted_requests(tmp_path):
    with Rig(tmp_path, start=datetime(2027, 1, 31, 23, 59, tzinfo=UTC)) as rig:
        [counted] = counted_requests_by_hour(rig, generate(), hours=1)

        assert len(rig.runs()) > 8682 / 24
        assert len(rig.runs()) < counted < 2500
