"""A repo, a reader of it, and what dbt prints when it runs there."""

import json
import re

from tests.dbt.manifests import data_test, manifest, model, source

_GOLD = source("SHOP.CORE.ORDERS")
MANIFESTS = {
    "shop": manifest(
        model("prices", place="shop.bronze.prices", kind="seed"),
        model("silver__orders", place="shop.silver.orders"),
        model("core__orders", "silver__orders", place="shop.core.orders"),
        model("lone", place="shop.core.lone"),
        model("archived", place="archive.silver.orders"),
        data_test("unique_lone_id", "lone"),
    ),
    "reader": manifest(_GOLD, model("report", _GOLD, place="reader.core.report")),
}

PASSING = """\
\x1b[0m04:05:49  Concurrency: 4 threads (target='prod')
\x1b[0m04:05:50  1 of 3 OK loaded seed file bronze.prices ........... [\x1b[32mINSERT 12\x1b[0m in 0.06s]
\x1b[0m04:05:50  2 of 3 START sql incremental model silver.orders ... [RUN]
\x1b[0m04:05:50  2 of 3 OK created sql incremental model silver.orders  [\x1b[32mSUCCESS 9\x1b[0m in 1.50s]
\x1b[0m04:05:50  3 of 3 OK created sql view model CORE.orders ....... [\x1b[32mSUCCESS 1\x1b[0m in 0.20s]
\x1b[0m04:05:50  Done. PASS=3 WARN=0 ERROR=0 SKIP=0 NO-OP=0 TOTAL=3
"""

FAILING = """\
\x1b[0m04:05:50  1 of 6 OK created sql table model core.lone ........ [\x1b[32mSUCCESS 1\x1b[0m in 0.03s]
\x1b[0m04:05:50  2 of 6 FAIL 3 unique_lone_id ....................... [\x1b[31mFAIL 3\x1b[0m in 0.03s]
\x1b[0m04:05:50  3 of 6 ERROR creating sql incremental model silver.orders  [\x1b[31mERROR\x1b[0m in 0.03s]
\x1b[0m04:05:50  4 of 6 SKIP relation core.core__orders ............. [\x1b[33mSKIP\x1b[0m]
\x1b[0m04:05:50  5 of 6 SKIP test not_null_orders_id ................ [\x1b[33mSKIP\x1b[0m]
\x1b[0m04:05:50  6 of 6 OK created sql view model core.not_in_the_manifest  [\x1b[32mOK\x1b[0m in 0.03s]
\x1b[0m04:05:50
\x1b[0m04:05:50  \x1b[31mCompleted with 2 errors and 0 warnings:\x1b[0m
\x1b[0m04:05:50
\x1b[0m04:05:50    Database Error in model silver__orders (models/silver__orders.sql)
  002003 (42S02): https://loader:hunter22@example.com refused correct-horse-battery
\x1b[0m04:05:50
\x1b[0m04:05:50  Done. PASS=2 WARN=0 ERROR=2 SKIP=2 TOTAL=6
##[error]Process completed with exit code 1.
"""

_STAMP = "2027-03-01T08:00:05.5000000Z"


def as_on_github(text):
    return "\ufeff" + "".join(f"{_STAMP} {line}\n" for line in text.splitlines())


_SUMMARY_OF_1_12 = """\
08:00:01  Running with dbt=1.12.1
08:00:02  1 of 3 OK created sql table model core.lone ........ [\x1b[32mSUCCESS 1\x1b[0m in 0.25s]
08:00:02  2 of 3 FAIL 3 unique_lone_id ....................... [\x1b[31mFAIL 3\x1b[0m in 0.03s]
08:00:03  3 of 3 ERROR creating sql table model silver.orders  [\x1b[31mERROR\x1b[0m in 0.03s]
08:00:03  3 of 3 SKIP relation core.core__orders ............. [SKIP]
08:00:03
08:00:03  [\x1b[31mERROR\x1b[0m]: in test unique_lone_id (models/core.yml)
08:00:03    Got 3 results, configured to fail if != 0
08:00:03
08:00:03  [\x1b[31mERROR\x1b[0m]: in model silver__orders (models/silver__orders.sql)
08:00:03    Database Error in model silver__orders (models/silver__orders.sql)
  Numeric value 'n/a' is not recognized
08:00:03
08:00:03  Done. PASS=1 WARN=0 ERROR=2 SKIP=1 NO-OP=0 REUSED=0 TOTAL=4
"""

_FUSION_ERRORS = """\
====================== Test Failures =======================
Test failed (3 failed row(s)): unique_lone_id
=================== Errors and Warnings ====================
[error] [DbDriverFailed (dbt1308)]: Numeric value 'n/a' is not recognized
  --> models/silver__orders.sql:4:9
Finished 'build' with 2 errors for target 'prod' [2.2s]
"""


def _as_json(text):
    events = [event.strip("\n") for event in re.split(r"(?m)^08:00:0\d *", text) if event]
    return "".join(json.dumps({"data": {}, "info": {"level": "info", "msg": e}}) + "\n" for e in events)


ONE_RUN_IN_EACH_FORMAT = {
    "dbt 1.12": _SUMMARY_OF_1_12,
    "dbt 1.9": _SUMMARY_OF_1_12.replace("[\x1b[31mERROR\x1b[0m]:", "Failure"),
    "json": _as_json(_SUMMARY_OF_1_12),
    "fusion": """\
dbt-fusion 2.0.0-preview.150
 \x1b[32mSucceeded\x1b[0m [  0.25s] model \x1b[36mcore.\x1b[0mlone (table)
    Failed [  0.03s] test  core_dbt_test__audit.unique_lone_id (models/core.yml:8:11)
    Failed [  0.03s] model silver.orders (incremental)
   Skipped [-------] model core.orders (view)
   Skipped [-------] test  'not_null_orders_id', 'unique_orders_id'
"""
    + _FUSION_ERRORS,
    "dbt 2": """\
   dbt-oss 2.0.3
 Succeeded model core.lone (table) [1 of 4 in 0.25s]
    Failed test  unique_lone_id (models/core.yml:8:11) [2 of 4 in 0.03s]
    Failed model silver.orders (incremental) [3 of 4 in 0.03s]
   Skipped model core.orders (view) [4 of 4]
"""
    + _FUSION_ERRORS,
}
