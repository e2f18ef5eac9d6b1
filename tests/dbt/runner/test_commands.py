import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fsc_orchestration.dbt.runner.commands import Command, parse_commands
from fsc_orchestration.dbt.runner.project import Project, duckdb_files
from fsc_orchestration.schedules.model import Mistake
from tests.dbt.manifests import configure
from tests.dbt.projects import write_project


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        pytest.param(
            """run -s "my_project,tag:core" --vars '{"STREAMLINE_INVOKE_STREAMS":True}'""",
            [["run", "-s", "my_project,tag:core", "--vars", '{"STREAMLINE_INVOKE_STREAMS":True}']],
            id="vars",
        ),
        pytest.param(
            "dbt run -m 1+models/a/* -t prod", [["run", "-m", "1+models/a/*", "-t", "prod"]], id="dbt"
        ),
        pytest.param(
            "seed && dbt run;test\r\nbuild;", [["seed"], ["run"], ["test"], ["build"]], id="several"
        ),
        pytest.param("run \\\n  -s\N{NO-BREAK SPACE}a", [["run", "-s", "a"]], id="as pasted"),
        pytest.param("--warn-error run", [["--warn-error", "run"]], id="a global flag"),
        pytest.param(
            "run-operation m --args '{sql: \"a; b && $c | `d`\"}'",
            [["run-operation", "m", "--args", '{sql: "a; b && $c | `d`"}']],
            id="quoted text stays text",
        ),
    ],
)
def test_a_command_is_kept_as_written(cell, expected):
    assert [list(command.words) for command in parse_commands(cell)] == expected


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("run || true", "without a shell"),
        ("run -s $MODELS", "without a shell"),
        ('run -s "$(cat models)"', "without a shell"),
        ("run -s '${{ inputs.models }}'", "without a shell"),
        ("run -s \u201ctag:a\u201d", "typographic"),
        ("run -s 'a", "never closed"),
        ("run && rm -r models", "not a dbt command"),
        ("dbt", "not a dbt command"),
        ("deps && run", "fsc prepare"),
        (" ; ", "no command"),
        ("run -s ''", "empty selection"),
        ("run -s --threads 2", "empty selection"),
        ('run --vars {"a": 1}', "not a YAML mapping"),
        ("run --target-path=here", "--target-path cannot be used"),
        pytest.param("run -s " + "a" * 20_000, "characters long", id="too long"),
    ],
)
def test_a_command_that_cannot_run_as_written_is_refused(cell, expected):
    with pytest.raises(Mistake, match=expected):
        parse_commands(cell)


@given(st.lists(st.text("ab '\";&|\\\n#*$", min_size=1), max_size=4))
def test_any_quoted_words_come_back_whole(words):
    assert parse_commands(shlex.join(["run", *words])) == [Command(("run", *words))]


@pytest.mark.parametrize(
    ("path", "cell", "env", "expected"),
    [
        pytest.param("a.duckdb", "run", {}, ["repo/a.duckdb"], id="plain"),
        pytest.param("a.duckdb", "run --target=dev", {}, ["repo/scratchpad.duckdb"], id="another target"),
        pytest.param("{{ env_var('DB', 'x') | as_text }}", "run", {"DB": "../b.db"}, ["b.db"], id="env_var"),
        pytest.param("{{ var('db') }}", "run --vars '{db: c.db}'", {}, ["repo/c.db"], id="var"),
        pytest.param(":memory:", "run", {}, [], id="in memory"),
        pytest.param("a.duckdb", "run -t nope", {}, [], id="left for dbt to refuse"),
    ],
)
def test_a_commands_duckdb_file_is_found(tmp_path, path, cell, env, expected):
    write_project(tmp_path / "repo", {}, database=path)
    config = configure(tmp_path, ["repo"], **env)

    found = duckdb_files(Project(config, config.repos[0]), *parse_commands(cell))

    assert found == [tmp_path.resolve() / name for name in expected]
