import pytest

from tests.warehouse.warehouses import warehouse_of


@pytest.fixture
def duck(tmp_path):
    with warehouse_of("duckdb", tmp_path) as warehouse:
        yield warehouse


@pytest.fixture
def snow(tmp_path):
    with warehouse_of("snowflake", tmp_path) as warehouse:
        yield warehouse


@pytest.fixture(params=["duckdb", "snowflake"])
def warehouse(request, tmp_path):
    with warehouse_of(request.param, tmp_path) as warehouse:
        yield warehouse
