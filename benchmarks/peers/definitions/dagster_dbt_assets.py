"""A dbt project on a schedule, as dagster-dbt's own guide sets it up. The manifest is built beforehand."""

import os

from dagster import Definitions
from dagster_dbt import (
    DagsterDbtTranslator,
    DagsterDbtTranslatorSettings,
    DbtCliResource,
    DbtProject,
    build_schedule_from_dbt_selection,
    dbt_assets,
)

project, verb = DbtProject(os.environ["BENCH_PROJECT"]), os.environ["BENCH_VERB"]
# Each check costs an event before the run starts, which would be unfair where no test is run.
translator = DagsterDbtTranslator(DagsterDbtTranslatorSettings(enable_asset_checks=verb == "build"))


@dbt_assets(manifest=project.manifest_path, project=project, dagster_dbt_translator=translator)
def models(context, dbt: DbtCliResource):
    yield from dbt.cli([verb], context=context).stream()


schedule = build_schedule_from_dbt_selection([models], "all_models", "* * * * *")
defs = Definitions(assets=[models], schedules=[schedule], resources={"dbt": DbtCliResource(project)})
