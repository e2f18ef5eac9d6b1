"""fakesnow on loopback, with a record of every statement.

fakesnow has no routines. Here a Python function's handler is run as written, and the other routines are
accepted unread, for tests to parse. It also trips over dbt's merge, which is handed to DuckDB, and over a
result_scan within a statement, which is given the answer set for `call`.
"""

import gzip
import json
import re
import socket
import threading
from contextlib import contextmanager
from itertools import count

import duckdb
import snowflake.connector
import sqlglot
import uvicorn
from fakesnow.engine import FakeSnow
from fakesnow.wire.connector_api import ConnectorApi, ServerError
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse

_UNSUPPORTED = re.compile(
    r"(create or replace|drop|comment on) (external |aggregate )?(function|procedure)\s|grant usage", re.I
)
_PYTHON_FUNCTION = re.compile(
    r"create or replace (?P<aggregate>aggregate )?function (?P<name>\S+?) ?\((?P<parameters>.*?)\)\s"
    r".*?returns (?P<returns>\w+).*language python.*handler = '(?P<handler>\w+)'.*?\$\$(?P<code>.*)\$\$",
    re.I | re.S,
)
MAX_QUERY_TAG = 2000
_numbers = count()
# Put together here, as its own factory does, because we need the DuckDB behind it.
_fake = FakeSnow()
app = Starlette(
    routes=ConnectorApi(_fake).routes, exception_handlers={ServerError: lambda _, error: error.response()}
)


class Snowflake:
    def __init__(self, port):
        self.statements = []
        self.handlers = {}
        """By the function's name and its number of parameters."""
        self.answers = {}
        """The start of a statement that fakesnow cannot run, and the query to answer it with."""
        self.refused = None
        """A pattern for the statements that the role has no privilege for, `if not exists` or not."""
        self._macros = {}
        self._login = {"account": "test", "user": "test", "password": "test", "host": "127.0.0.1"}
        self._login |= {"port": port, "protocol": "http", "database": f"db_{next(_numbers)}", "schema": "dev"}
        self.database = self._login["database"]
        self.env = {f"SNOWFLAKE_{name.upper()}": str(value) for name, value in self._login.items()}
        self.env["DBT_TARGET"] = "snowflake"

    def connect(self):
        return snowflake.connector.connect(**self._login)

    def query(self, sql, parameters=None):
        with self.connect() as connection:
            return connection.cursor().execute(sql, parameters).fetchall()

    async def serve(self, scope, receive, send):
        if scope["path"] != "/queries/v1/query-request":
            return await app(scope, receive, send)
        request = json.loads(gzip.decompress(await Request(scope, receive).body()))
        try:
            request["sqlText"] = self._runnable(request["sqlText"])
        except duckdb.Error as error:
            answer = {"success": False, "code": "000000", "message": str(error), "data": {}}
            return await JSONResponse(answer)(scope, receive, send)

        async def rewritten():
            return {"type": "http.request", "body": gzip.compress(json.dumps(request).encode())}

        async def send_as_answer(message):
            # The connector retries a 500 without end, but reports the same body under a 200.
            await send(message | {"status": 200} if "status" in message else message)

        return await app(scope, rewritten, send_as_answer)

    def _runnable(self, sql):
        statement = re.sub(r"/\* \{\"app\".*?\*/", "", sql).strip().rstrip(";").strip()
        self.statements.append(statement)
        if self.refused and re.search(self.refused, statement, re.I):
            raise duckdb.Error("SQL access control error:\nInsufficient privileges to operate on it.")
        if statement.startswith("alter session set query_tag"):
            if len(sqlglot.tokenize(statement, "snowflake")[-1].text) > MAX_QUERY_TAG:
                raise duckdb.Error("invalid value for parameter 'QUERY_TAG'")
            return "select 1"
        if function := _PYTHON_FUNCTION.match(statement):
            self._install(function)
        if _UNSUPPORTED.match(statement):
            return "select 1"
        if statement.startswith("merge into") and "DBT_INTERNAL_DEST" in statement:
            _fake._backend.conn.execute(sqlglot.transpile(statement, "snowflake", "duckdb")[0])
            return "select 1"
        sql = re.sub(r"table\(result_scan\('[0-9a-f-]{36}'\)\)", f"({self.answers.get('call ')})", sql)
        # It cannot put a temporary relation in a schema.
        sql = re.sub(r"(create or replace)\s+temporary(?=\s+\w+\s+\S+\.)", r"\1", sql)
        return next((answer for start, answer in self.answers.items() if statement.startswith(start)), sql)

    def _install(self, function):
        module = {}
        exec(function["code"], module)
        handler = module[function["handler"]]
        names = [parameter.split()[0] for parameter in function["parameters"].split(",")]
        name = ".".join(function["name"].split(".")[-2:])
        self.handlers[name, len(names)] = handler

        def scalar(arguments):
            return None if None in arguments else handler(*arguments)

        def aggregate(values):
            state = handler()
            for value in values:
                state.accumulate(value)
            return state.finish()

        duck, alias = _fake._backend.conn, f"handler_{next(_numbers)}"
        run = aggregate if function["aggregate"] else scalar
        duck.create_function(alias, run, ["varchar[]"], function["returns"], null_handling="special")
        texts = ", ".join(f"{each}::varchar" for each in names)
        body = f"{alias}(list({texts}))" if function["aggregate"] else f"{alias}([{texts}])"
        overloads = self._macros.setdefault(name, {})
        overloads[len(names)] = f"({', '.join(names)}) as {body}"
        duck.execute(f"create or replace macro {self.database}.{name}{', '.join(overloads.values())}")


@contextmanager
def snowflake_stand_in():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        stand_in = Snowflake(listener.getsockname()[1])
        options = {"interface": "asgi3", "lifespan": "off", "log_config": None, "access_log": False}
        server = uvicorn.Server(uvicorn.Config(stand_in.serve, **options))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield stand_in
        finally:
            server.should_exit = True
            thread.join()
