"""A repo, a reader of it, and what dbt prints when it runs there."""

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
