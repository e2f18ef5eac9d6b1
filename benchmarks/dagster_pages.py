"""Dagster's pages in Chromium, with 12,000 models and 30 days of the fleet's runs."""

import sqlite3
import time
from contextlib import closing

from benchmarks import fleet
from benchmarks.at_rest import in_another_month
from benchmarks.measure import wait_until
from benchmarks.model_state import Fleet
from benchmarks.scheduler import print_figures, scheduler
from tests.product.browser import browser_page

_DAYS, _RUNS_A_DAY = 30, 8_682
_TABLES = {"runs.db": ("runs", "run_tags"), "event_log.db": ("event_logs",)}


def copy_runs_into_the_past(folder, copies):
    """Mirroring so many would take an hour, so the rows of real runs are repeated under new ids."""
    for file, tables in _TABLES.items():
        with closing(sqlite3.connect(folder / file)) as db, db:
            db.execute("pragma cache_size = -2000000")
            for table in tables:
                db.execute(f"create temp table real_{table} as select * from {table} where run_id != ''")
                [(last,)] = db.execute(f"select max(id) from {table}")
                columns = [_copied(row[1], last) for row in db.execute(f"pragma table_info({table})")]
                copy = f"insert into {table} select {', '.join(columns)} from real_{table}"
                db.executemany(
                    copy, ({"n": n, "age": _DAYS * 86_400 * n // copies} for n in range(copies, 0, -1))
                )


def _copied(column, last_id):
    run_id = "printf('%08x', :n) || substr(run_id, 9)"
    if column == "id":
        return f"id - :n * {last_id}"
    if column.endswith("timestamp"):
        return f"datetime({column}, -:age || ' seconds')"
    if column in {"run_body", "event"}:
        return f"replace({column}, run_id, {run_id})"
    return {"run_id": run_id, "start_time": "start_time - :age", "end_time": "end_time - :age"}.get(
        column, f'"{column}"'
    )


def seconds_to_show(page, url, text):
    page.goto("about:blank")
    began = time.perf_counter()
    page.goto(url)
    page.get_by_text(text).first.wait_for()
    return time.perf_counter() - began


def main():
    rows, built = [in_another_month(row) for row in fleet.generate()], []

    def arrange(folder):
        built.append(Fleet(folder))
        built[0].record_one_run_of_each()

    with scheduler(rows, settings="[github]\ndispatches_per_minute = 0", arrange=arrange) as ours:
        product, unshown = ours.product, "select count(*) from fsc_node_results where not is_shown"
        product.fsc("run", "*")
        wait_until(lambda: ours.ended_dagster_runs() >= len(rows), "the runs to be shown", 600, every=5)
        wait_until(
            lambda: ours.query("ledger.db", unshown) == [(0,)], "the builds to be shown", 1_800, every=5
        )
        product.stop()
        copy_runs_into_the_past(product.folder / ".fsc/dagster", _DAYS * _RUNS_A_DAY // len(rows))
        product.start()
        wait_until(lambda: "dbt" in product.loaded_locations(), "the models", 300)
        time.sleep(60)
        model = built[0].builds[next(iter(built[0].builds))][-1]
        job = next(iter(product.schedules()))
        a_job = "team0"  # Dagster cuts long names in the middle
        pages = {
            "overview": ("/overview/activity/timeline", a_job),
            "runs": ("/runs", "wf: "),
            "a workflow's runs": (f"/locations/scheduler/jobs/{job}/runs", "wf: "),
            "automation": ("/automation", a_job),
            "catalog": ("/assets", "Materialized"),
            "a model": (f"/assets/{'/'.join(model)}", "Latest materialization"),
            "a model's lineage": (f"/assets/{'/'.join(model)}?view=lineage", "Latest event"),
            "the whole lineage": ("/asset-groups", "team000"),
        }
        figures = {"Dagster runs": f"{ours.ended_dagster_runs():,}"}
        with browser_page() as page:
            for name, (path, text) in pages.items():
                times = [seconds_to_show(page, product.url + path, text) for _ in range(2)]
                figures[name] = "{:.1f} s, and then {:.1f} s".format(*times)
        print_figures(figures)


if __name__ == "__main__":
    main()
