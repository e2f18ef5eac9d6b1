import subprocess
import sys

import pytest

from fsc_orchestration.defs.reloading import seconds_until_quiet
from tests.product.harness import Product, write_repo
from tests.servers import free_port


@pytest.mark.parametrize(("second", "wait"), [(0, 8), (7, 1), (8, 0), (25, 0), (26, 42), (59, 9)])
def test_a_reload_keeps_clear_of_the_turn_of_the_minute(second, wait):
    assert seconds_until_quiet(1_800_000_000 + second) == wait


@pytest.mark.parametrize(("location", "sensor"), [("scheduler", "fsc_reload"), ("dbt", "fsc_dbt_manifests")])
def test_a_location_loaded_while_the_database_is_down_has_the_sensor_that_reloads_it(
    tmp_path, location, sensor
):
    write_repo(tmp_path, "workflow_name,workflow_schedule\ningest,0 * * * *\n")
    env = Product(tmp_path, FSC_DATABASE_URL=f"postgresql://fsc@127.0.0.1:{free_port()}/fsc").env
    script = (
        "from dagster._core.definitions.reconstruct import ReconstructableRepository as Repository;"
        f"location = Repository.for_module('fsc_orchestration.defs.{location}.definitions', 'defs');"
        f"print(location.get_definition().has_sensor_def('{sensor}'))"
    )

    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=env) == b"True\n"
