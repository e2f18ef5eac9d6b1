"""A dbt project on a schedule, as dagster-dbt's own guide sets it up. The manifest is built beforehand."""

import os

from dagster import Definitions
from dagster_dbt import DbtCliResource, DbtProject, build_schedule_from_dbt_selection, dbt_assets

project = DbtProject(os.environ["BENCH_PROJECT"])


@dbt_assets(manifest=project.manifest_path, project=project)
def models(context, dbt: DbtCliResource):
    yield from dbt.cli([os.environ["BENCH_VERB"]], context=context).stream()


schedule = build_schedule_from_dbt_selection([models], "all_models", "* * * * *")
defs = Definitions(assets=[models], schedules=[schedule], resources={"dbt": DbtCliResource(project)})
