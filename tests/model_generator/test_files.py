import gzip
import json

import duckdb
import pytest

from fsc_orchestration.errors import UserError
from fsc_orchestration.model_generator.generate import Request, check_model, write_model
from fsc_orchestration.model_generator.render import read_yaml
from tests.model_generator.samples import ORDER_VALUES, ORDERS, by_column, compiled, generate

CLEAN = "\n".join(ORDERS).encode() + b"\n"
AS_LIST = f"[{', '.join(ORDERS)}]".encode()
INDENTED = [order.replace('{"', '{\n  "').replace(', "', ',\n  "').encode() for order in ORDERS]
INDENTED_LIST = b"[\n" + b",\n".join(INDENTED) + b"\n]\n"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        pytest.param("a.jsonl", b"\xef\xbb\xbf" + CLEAN, id="a byte order mark"),
        pytest.param("a.jsonl", CLEAN.replace(b"\n", b"\r\n"), id="Windows line ends"),
        pytest.param("a.jsonl", CLEAN.replace(b"\n", b"\r"), id="bare carriage returns"),
        pytest.param("a.jsonl", b"\n" + CLEAN.replace(b"\n", b" \n\t\n  "), id="blank lines and indents"),
        pytest.param("a.jsonl.gz", gzip.compress(CLEAN), id="gzip"),
        pytest.param("a.JSONL.GZ", gzip.compress(CLEAN), id="gzip in capitals"),
        pytest.param("json=1/a.jsonl", CLEAN, id="a folder named like a partition"),
        pytest.param("Bob's export [1].txt", CLEAN, id="an awkward name"),
        pytest.param("a.json", AS_LIST, id="a list on one line"),
        pytest.param("a.json", INDENTED_LIST, id="an indented list"),
        pytest.param(
            "a.json", b"\xef\xbb\xbf\r\n" + INDENTED_LIST.replace(b"\n", b"\r\n"), id="from Windows"
        ),
        pytest.param("a.json.gz", gzip.compress(AS_LIST), id="a list in gzip"),
        pytest.param("a.json", b"\n".join(INDENTED), id="indented objects"),
    ],
)
def test_a_file_as_people_save_it_gives_the_same_values(tmp_path, monkeypatch, name, content):
    monkeypatch.chdir(tmp_path)
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_bytes(content)

    written = write_model(Request(tmp_path, tmp_path / name))

    reader = read_yaml(written.yaml)["sources"][0]["tables"][0]["config"]["meta"]["external_location"]
    assert by_column(duckdb.connect().execute(compiled(written, reader))) == ORDER_VALUES


@pytest.mark.parametrize(
    ("content", "message"),
    [
        pytest.param(b'{"a": 1}\n\n{"a": ', "a.jsonl:3: .*truncated", id="cut short"),
        pytest.param(b'\n[{"a": 1},\n{"a": ', "a.jsonl:3: .*cut short", id="a list cut short"),
        pytest.param(b'[{"a": 1}', "a.jsonl:1: .*cut short", id="a list left open"),
        pytest.param(b'[{"a": 1},\n]', "comma", id="a comma that ends a list"),
        pytest.param(b'[{"a": 1}\n{"a": 2}]', "a.jsonl:2: Expecting a comma", id="no comma in a list"),
        pytest.param(b'[{"a": 1},\n[2]]', "a.jsonl:2: .*not a JSON object", id="a list in a list"),
        pytest.param(b'[{"a": 1}]\n[{"a": 2}]', "a.jsonl:2: Text follows the list", id="two lists"),
        pytest.param(b'{\n  // note\n  "a": 1\n}', "a.jsonl:2: .*no comments", id="a comment within"),
        pytest.param(b'[\n{"a": NaN}]', "a.jsonl:2: .*no NaN", id="NaN in a list"),
        pytest.param(b"[]", "no row has a key", id="an empty list"),
        pytest.param(b"[" * 100_000, "nested too deeply", id="endless lists"),
        pytest.param(b'{"a": 1},\n{"a": 2}', "no comma after it", id="commas between"),
        pytest.param(b'{"a": NaN}', "no NaN", id="NaN"),
        pytest.param(b'# orders\n{"a": 1}', "no comments", id="a comment"),
        pytest.param(rb'{"a": "cut \ud83d"}', "half of a character", id="half an emoji"),
        pytest.param(b"7", "not a JSON object", id="a number"),
        pytest.param('{"a": 1}'.encode("utf-16"), "Save it as UTF-8", id="UTF-16"),
        pytest.param(b"\n{}\n", "no row has a key", id="empty"),
        pytest.param(b'{"a":' * 100_000, "a.jsonl:1: ", id="endless nesting"),
        pytest.param(b'{"a": ' + b"9" * 5000 + b"}", "a.jsonl:1: ", id="an endless number"),
        pytest.param(b'{"a": "' + b"x" * 16_000_000 + b'"}', "16 million", id="an endless line"),
        pytest.param(json.dumps({"a": dict.fromkeys(range(1601))}).encode(), "--depth", id="too wide"),
    ],
)
def test_bad_input_names_its_cause_and_writes_nothing(tmp_path, content, message):
    (tmp_path / "a.jsonl").write_bytes(content)

    with pytest.raises(UserError, match=message):
        write_model(Request(tmp_path, tmp_path / "a.jsonl"))

    assert not (tmp_path / "models").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        pytest.param({}, "missing.jsonl: No such file", id="no file"),
        pytest.param({"name": "../up"}, "not a model name", id="a path as a name"),
        pytest.param({"table": "raw.a; drop table b"}, "not a table", id="SQL as a table"),
    ],
)
def test_a_mistaken_request_is_refused(tmp_path, options, message):
    with pytest.raises(UserError, match=message):
        write_model(Request(tmp_path, tmp_path / "missing.jsonl", **options))


def test_an_existing_model_is_kept(tmp_path):
    model = generate(tmp_path, ORDERS).sql
    model.write_text("select 'edited'")

    with pytest.raises(UserError, match="--force"):
        write_model(Request(tmp_path, tmp_path / "orders.jsonl"))

    assert model.read_text() == "select 'edited'"


def test_a_list_past_the_limit_is_refused_with_the_way_out(tmp_path):
    with gzip.open(tmp_path / "a.json.gz", "wb", compresslevel=1) as file:
        file.writelines([b"[\n", *[b" " * 1_000_000] * 100, b"]"])

    with pytest.raises(UserError, match=r"100 million characters.*one object to a line"):
        write_model(Request(tmp_path, tmp_path / "a.json.gz"))


@pytest.mark.parametrize(("first", "later"), [(CLEAN, AS_LIST), (AS_LIST, CLEAN)], ids=["lines", "list"])
def test_check_notices_a_file_whose_form_has_changed(tmp_path, first, later):
    request = Request(tmp_path, tmp_path / "a.json")
    request.file.write_bytes(first)
    write_model(request)
    assert check_model(request) == []

    request.file.write_bytes(later)

    with pytest.raises(UserError, match="a list, so the model misreads it"):
        check_model(request)


def test_check_needs_a_generated_model(tmp_path):
    with pytest.raises(UserError, match=r"stg_orders\.yml is missing"):
        check_model(Request(tmp_path, tmp_path / "orders.jsonl"))
