"""JSON that is easy to get wrong, and the values that a model must give for it."""

import json
from datetime import UTC, date, datetime
from decimal import Decimal

import jinja2

from fsc_orchestration.model_generator.generate import Request, write_model

ORDERS = [
    '{"_extract_timestamp": "2026-03-01T00:00:00Z", "id": 9007199254740993, "zip": "01234", "price": 5,'
    ' "order": {"firstName": "Zoë \\"7\\" O\'Neil", "paid": true}, "day": "2026-02-28",'
    ' "rates": [0.1234567890123456789012, "7"], "at": "2026-03-01T10:00:00.123456+05:30", "code": 1.10}',
    '{"id": -1, "price": 12345678901234567.123456789012, "order": null, "rates": null, "code": "x",'
    f' "wei": {2**256 - 1}, "big": {2**64}, "local": "2026-03-01 10:00:00"}}',
]
ORDER_VALUES = {
    "id": [9007199254740993, -1],
    "zip": ["01234", None],
    "price": [Decimal(5), Decimal("12345678901234567.123456789012")],
    "order_first_name": ['Zoë "7" O\'Neil', None],
    "order_paid": [True, None],
    "day": [date(2026, 2, 28), None],
    "rates": [[Decimal("0.1234567890123456789012"), "7"], None],
    "at": [datetime(2026, 3, 1, 4, 30, 0, 123456, UTC), None],
    "code": ["1.10", "x"],
    "wei": [None, str(2**256 - 1)],
    "big": [None, 2**64],
    "local": [None, datetime.fromisoformat("2026-03-01 10:00:00")],
    "_extract_timestamp": [datetime(2026, 3, 1, tzinfo=UTC), None],
}
AWKWARD_KEYS = [
    *("select", "no", "null", "a.b", "a b", "A_B", "a/b", "~0", "*", "$", "", "0", "1st", "größe", "価格"),
    *("it's", 'say "hi"', "back\\slash", "two\nlines", "'); drop table t; --", "/* c */", "_record"),
    *("{{ 1 + 1 }}", "{% raw %}", "{#", "x" * 300),
]
AWKWARD = json.dumps({key: number for number, key in enumerate(AWKWARD_KEYS)})


def generate(folder, lines, **options):
    file = folder / "orders.jsonl"
    file.write_text("\n".join(lines), encoding="utf-8")
    return write_model(Request(folder, file, **options), overwrite=True)


def compiled(written, table):
    template = jinja2.Template(written.sql.read_text(encoding="utf-8"))
    return template.render(source=lambda *_: table, config=lambda **_: "")


def by_column(cursor, json_columns=("rates",)):
    names = [column[0].lower() for column in cursor.description]
    columns = dict(zip(names, map(list, zip(*cursor.fetchall(), strict=True)), strict=True))
    for name in columns.keys() & set(json_columns):
        columns[name] = [text and json.loads(text, parse_float=Decimal) for text in columns[name]]
    return columns
