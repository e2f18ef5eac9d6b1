"""A repo's own dbt, installed by the real uv from a folder of small wheels."""

import subprocess
import sys
from zipfile import ZipFile

import pytest

from fsc_orchestration.dbt.runner.environment import install_environment
from fsc_orchestration.dbt.runner.project import Project
from fsc_orchestration.errors import UserError
from tests.dbt.manifests import configure, write_files

SETTING = 'dbt_requirements = "requirements.txt"'


def write_wheel(folder, name, version, main=None):
    """With `main`, the package has a program called dbt, which runs that statement."""
    info = f"{name}-{version}.dist-info"
    files = {
        f"{name}.py": f"def main():\n    {main or 'pass'}\n",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/entry_points.txt": f"[console_scripts]\ndbt = {name}:main\n" if main else "",
    }
    with ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        for path, text in files.items():
            wheel.writestr(path, text)
        wheel.writestr(f"{info}/RECORD", "".join(f"{path},,\n" for path in (*files, f"{info}/RECORD")))


@pytest.fixture
def offline(tmp_path):
    """The variables that keep uv to those wheels."""
    if subprocess.run([sys.executable, "-m", "uv", "python", "find", "3.11"], capture_output=True).returncode:
        pytest.skip("Python 3.11 is not installed. `make oldest-dbt` gets it.")
    (wheels := tmp_path / "wheels").mkdir()
    for version in ("1.7.0", "1.8.0"):
        write_wheel(wheels, "dbt_core", version, f"print('{version}')")
    write_wheel(wheels, "dbt_core", "1.0.0", "import a_module_that_python_dropped")
    write_wheel(wheels, "sqlfluff", "3.0.0")
    write_files(tmp_path, {"uv.toml": f'no-index = true\nfind-links = ["{wheels}"]\n'})
    return {
        "UV_CONFIG_FILE": str(tmp_path / "uv.toml"),
        "UV_OFFLINE": "1",
        "UV_CACHE_DIR": str(tmp_path / "cache"),
    }


def install(config, number=0):
    project, steps = Project(config, config.repos[number]), []
    with project.scratch() as scratch:
        install_environment(project, scratch, False, steps.append)
    return steps


def version(config, number=0):
    return subprocess.check_output(Project(config, config.repos[number]).find_executable(), text=True).strip()


def environments(config):
    return [folder for folder in (config.home / "dbt-environments").iterdir() if folder.is_dir()]


def test_repos_that_pin_alike_share_an_environment_until_none_uses_it(tmp_path, offline):
    write_files(tmp_path / "a", {"dbt_project.yml": "", "requirements.txt": "dbt-core==1.7.0"})
    write_files(
        tmp_path / "b",
        {
            "dbt/dbt_project.yml": "",
            "requirements.txt": "# Ours\r\n-r base.txt\r\n",
            "base.txt": "DBT_core<1.8",
        },
    )
    config = configure(tmp_path, "ab", SETTING, **offline)

    assert install(config, 0) == ["resolving requirements.txt", "installing dbt"]
    assert install(config, 1) == ["resolving requirements.txt", "these versions are installed already"]
    assert (install(config, 1), len(environments(config))) == ([], 1)

    write_files(tmp_path, {"b/base.txt": "dbt-core>=1.8"})
    install(config, 1)
    assert (version(config, 0), version(config, 1), len(environments(config))) == ("1.7.0", "1.8.0", 2)
    write_files(tmp_path, {"a/requirements.txt": "dbt-core"})
    install(config, 0)
    assert (version(config, 0), len(environments(config))) == ("1.8.0", 1)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        pytest.param("dbt-core==9.9", "`uv pip compile` failed in acme/a", id="no such version"),
        pytest.param("sqlfluff", "installs no dbt", id="no dbt"),
        pytest.param(
            "dbt-core==1.0.0", "(?s)a_module_that_python_dropped.*dbt_python", id="a dbt that cannot start"
        ),
        pytest.param("dbt-core @ file:///${DEPLOY}/dbt_core-1-py3-none-any.whl", r"\*\*\*", id="a token"),
    ],
)
def test_after_a_failure_the_old_environment_stays(tmp_path, offline, text, expected):
    write_files(tmp_path / "a", {"dbt_project.yml": "", "requirements.txt": "dbt-core==1.7.0"})
    config = configure(tmp_path, "a", SETTING, DEPLOY="open-sesame", **offline)
    install(config)
    write_files(tmp_path, {"a/requirements.txt": text})

    with pytest.raises(UserError, match=expected) as failure:
        install(config)

    assert "open-sesame" not in str(failure.value)
    assert (version(config), len(environments(config))) == ("1.7.0", 1)


@pytest.mark.parametrize(("name", "expected"), [("pyproject.toml", "1.8.0"), ("uv.lock", "1.7.0")])
def test_a_project_file_gives_ranges_and_its_lock_exact_versions(tmp_path, offline, name, expected):
    project = '[project]\nname = "a"\nversion = "1"\ndependencies = ["dbt-core>=1.7"]\n'
    write_files(tmp_path / "a", {"dbt_project.yml": "", "pyproject.toml": project})
    config = configure(tmp_path, "a", f'dbt_requirements = "{name}"', **offline)
    lock = [sys.executable, "-m", "uv", "lock", "--resolution", "lowest", "--python", sys.executable]
    subprocess.run(lock, cwd=tmp_path / "a", env=config.env, check=True)

    install(config)

    assert version(config) == expected
