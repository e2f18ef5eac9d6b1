"""Models' states as an analyst sees them in the browser, from the logs of the loopback GitHub."""

import json
import re

import pytest

from fsc_orchestration.testing.github import FakeGitHub, Outcome, serve
from tests.dbt.manifests import fleet, manifest, model, source, write_files
from tests.health.webhook import Webhook
from tests.product.browser import browser_page
from tests.product.harness import CSV, Product, eventually

_ORDERS = source("SHOP.CORE.ORDERS")
_MANIFESTS = {
    "shop": manifest(*(model(name, place=f"shop.core.{name}") for name in ("orders", "kept", "dropped"))),
    "reader": manifest(_ORDERS, model("report", _ORDERS, place="reader.core.report")),
}
_WORKFLOWS = {"shop": ["orders", "selector"], "reader": ["report"]}
_FAILED = """\
04:05:50  1 of 1 ERROR creating sql table model core.orders .... [ERROR in 0.10s]
04:05:50    Database Error in model orders (models/orders.sql)
  Division by zero
"""


def built(*names):
    return "".join(f"04:05:50  1 of 2 OK created sql table model core.{n} .. [OK in 0.10s]\n" for n in names)


@pytest.fixture(scope="module")
def product(tmp_path_factory):
    folder, github = tmp_path_factory.mktemp("models"), FakeGitHub()
    fleet(folder, **_MANIFESTS)
    for repo, workflows in _WORKFLOWS.items():
        rows = "".join(f"{name},0 0 1 1 *\n" for name in workflows)
        write_files(folder / repo, {CSV: f"workflow_name,workflow_schedule\n{rows}"})
        github.add_repo(f"acme/{repo}")
        for name in workflows:
            github.add_workflow(f"acme/{repo}", f"{name}.yml")
    with serve(github) as api_url, Webhook() as sink:
        started = Product(folder, api_url, FSC_ALERT_URLS=sink.url)
        started.github, started.alerts = github, sink
        with started.running():
            yield started


def run(product, repo, workflow, log, conclusion="success"):
    product.github.add_workflow(
        f"acme/{repo}", f"{workflow}.yml", script=Outcome(conclusion, duration=0, log=log)
    )
    product.fsc("run", f"{repo}/{workflow}", "--wait", check=False)
    return product.github.runs(f"acme/{repo}", f"{workflow}.yml")[-1]


def shown_by_command(product, name):
    return json.loads(product.fsc("models", name, "--json", check=False).stdout)["models"][0]


def wait_in_catalog(page, product, place, status, colour):
    """Load the catalog again until the asset's row has this status, in red or in green."""

    def is_shown():
        page.goto(f"{product.url}/assets?view=flat&asset-selection=key:%22{place}%22")
        label = page.get_by_text(re.compile("^(Failed|Materialized|\u2013)$")).first
        text, css = label.evaluate("it => [it.textContent, getComputedStyle(it).color]")
        red, green, *_ = map(float, re.findall(r"[\d.]+", css))
        return text == status and (red > green) == (colour == "red")

    eventually(is_shown)


def test_a_model_goes_red_and_green_again_with_its_reader_out_of_date_meanwhile(product):
    run(product, "reader", "report", built("report"))
    run(product, "shop", "orders", built("orders"))
    failed = run(product, "shop", "orders", _FAILED, "failure")

    with browser_page() as page:
        wait_in_catalog(page, product, "shop/core/orders", "Failed", "red")
        page.goto(f"{product.url}/assets/shop/core/orders?view=lineage")
        page.get_by_text("Failed", exact=True).first.wait_for()
        page.goto(f"{product.url}/runs/{product.dagster_runs('dbt_models_not_built')[-1]['id']}")
        page.get_by_text("Division by zero").first.wait_for()
        page.locator(f"a[href$='/actions/runs/{failed.id}']").first.wait_for()
        wait_in_catalog(page, product, "reader/core/report", "Materialized", "red")
        page.goto(f"{product.url}/assets/reader/core/report?view=checks")
        page.get_by_text("Upstream, shop.core.orders in acme/shop failed.").first.wait_for()
        assert product.fsc("models", "reader", check=False).returncode == 1

        run(product, "shop", "orders", built("orders"))

        wait_in_catalog(page, product, "shop/core/orders", "Materialized", "green")
        wait_in_catalog(page, product, "reader/core/report", "Materialized", "green")
    assert shown_by_command(product, "report")["built_by"] == ["acme/reader/report"]
    assert "In acme/reader, 1 table downstream will too" in product.fsc("pause", "shop/orders").stdout


def test_a_model_dropped_from_a_selector_becomes_overdue_and_alerts_once(product):
    for names in (["kept", "dropped"], ["kept"], ["kept"]):
        run(product, "shop", "selector", built(*names))

    with browser_page() as page:
        wait_in_catalog(page, product, "shop/core/dropped", "Materialized", "red")
        page.goto(f"{product.url}/assets/shop/core/dropped?view=checks")
        page.get_by_text("acme/shop/selector succeeds, but no longer builds it.").first.wait_for()

    assert shown_by_command(product, "dropped")["state"] == "overdue"
    eventually(lambda: "is overdue" in str(product.alerts.received))
    product.wait_for_ticks()
    assert str(product.alerts.received).count("shop.core.dropped of acme/shop is overdue") == 1
