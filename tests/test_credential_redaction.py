"""No error, traceback, summary, manifest or report contains a credential."""

import traceback
from pathlib import Path

import pyarrow.fs
import pytest

import armspark
from armspark import ArmsparkError, ErrorCode
from armspark.io import file_system
from armspark.text import REDACTED, format_list
from tests.support.engines import on_spark
from tests.support.errors import raises_error
from tests.support.mining import write_config

# One password is SE/CRET, so the tests search for this suffix.
SECRET_SUFFIX = "CRET"
URLS_WITH_CREDENTIALS = [
    "nosuch://KEY:SECRET@bucket/x?sig=SECRET",
    "nosuch://KEY:SE/CRET@SECRET@bucket/x;token=SECRET",
    "file://KEY:SECRET@localhost/x?sig=SECRET",
]
STORE_URL = "s3://KEY:SECRET@bucket/out"


@pytest.fixture
def config_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("log.csv").write_text("order,sku\n1,tea\n1,jam\n")
    config = {
        "input": {"path": "log.csv", "basket": "order", "item": "sku"},
        "itemsets": {"min_count": 1},
        "rules": {"min_confidence": 0.5},
        "output": {"path": "out"},
    }
    return write_config(tmp_path, config)


@pytest.fixture
def fake_object_store(tmp_path, monkeypatch):
    """Every object store's bucket is ``tmp_path``."""

    class FakeObjectStore(pyarrow.fs.LocalFileSystem):
        def open_output_stream(self, path):
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            return super().open_output_stream(path)

    monkeypatch.setattr(
        file_system, "_open_arrow_file_system", lambda uri: (FakeObjectStore(), str(tmp_path))
    )


@pytest.fixture
def failing_object_store(monkeypatch):
    """Opening any object store raises an exception that quotes its URI, as Arrow's do."""

    def raise_os_error(uri):
        raise OSError(f"Cannot open {uri}/")

    monkeypatch.setattr(file_system, "_open_arrow_file_system", raise_os_error)


def list_commands_with_url(config_path, url):
    """Return command lines with ``url`` as a setting, an override or a run's path. All of them fail."""
    commands = [
        ("mine", config_path, "--set", f"input.path={url}"),
        ("mine", config_path, "--set", "catalogue.item=sku", f"catalogue.path={url}"),
        ("mine", config_path, "--set", url),
        ("show", url),
        ("diff", url),
    ]
    if not url.startswith("file:"):
        commands.append(("mine", config_path, "--set", f"output.path={url}"))
    return commands


@pytest.mark.parametrize("url", URLS_WITH_CREDENTIALS)
@on_spark
def test_command_invalid_url_redacts_error_and_traceback(run_command, config_path, url):
    for arguments in list_commands_with_url(config_path, url):
        result = run_command(*arguments, "--verbose", expected_status=2)

        assert "Traceback" in result.err
        assert REDACTED in result.err.rpartition(f"armspark: [{result.error_code}]")[2]
        assert SECRET_SUFFIX not in result.err + result.out, arguments


@pytest.mark.parametrize("url", URLS_WITH_CREDENTIALS)
@pytest.mark.parametrize("flags", [[], ["--verbose"]])
def test_command_url_as_config_path_is_redacted(run_command, flags, url):
    result = run_command("mine", url, *flags, expected_status=2)

    assert REDACTED in result.err
    assert SECRET_SUFFIX not in result.err + result.out


@pytest.mark.usefixtures("failing_object_store")
def test_command_verbose_redacts_chained_cause(run_command, config_path):
    for arguments in list_commands_with_url(config_path, STORE_URL):
        result = run_command(*arguments, "--verbose", expected_status=2)

        assert "Traceback" in result.err
        assert SECRET_SUFFIX not in result.err + result.out, arguments


@pytest.mark.usefixtures("failing_object_store")
@pytest.mark.parametrize("url", [STORE_URL, *URLS_WITH_CREDENTIALS])
@pytest.mark.parametrize(
    "call_api",
    [
        pytest.param(lambda url, _: armspark.load(url), id="load"),
        pytest.param(lambda url, _: armspark.latest(url), id="latest"),
        pytest.param(lambda url, _: armspark.run(None, url), id="run-config"),
        pytest.param(lambda url, config: armspark.run(None, config, overrides=[url]), id="run-override"),
        pytest.param(
            lambda url, config: armspark.run(None, config, None, ["engine=embedded", f"input.path={url}"]),
            id="run-input",
        ),
        pytest.param(
            lambda url, _: armspark.mine(url, basket="order", item="sku", min_count=1, engine="embedded"),
            id="mine",
        ),
    ],
)
def test_api_invalid_url_redacts_traceback_and_fields(config_path, call_api, url):
    with pytest.raises(ArmsparkError) as exception_info:
        call_api(url, config_path)

    assert SECRET_SUFFIX not in "".join(traceback.format_exception(exception_info.value))
    assert SECRET_SUFFIX not in exception_info.value.to_json()


@pytest.mark.usefixtures("failing_object_store")
def test_api_cause_with_credentials_is_kept_redacted():
    with raises_error(ErrorCode.UNSUPPORTED_FILE_SYSTEM) as exception_info:
        armspark.load(STORE_URL)

    assert f"OSError: Cannot open s3://{REDACTED}@bucket/" in str(exception_info.value.__cause__)


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("ftp://me@corp.com:SECRET@b/x", "ftp://(hidden)@b/x"),
        ("ftp://:SECRET@b/x", "ftp://(hidden)@b/x"),
        ("s3a://KEY:12/SECRET@b/x", "s3a://(hidden)@b/x"),
        ("wasb://b/my dir/x?flag&sig=SECRET", "wasb://b/my dir/x?(hidden)"),
    ],
)
def test_error_url_login_and_query_are_redacted(url, expected):
    error = ArmsparkError(ErrorCode.PATH_NOT_FOUND, url, hint=url, path=url, paths=[url])

    assert str(error) == f"{expected}\n{expected}"
    assert error.fields == {"path": expected, "paths": [expected]}


@pytest.mark.parametrize(
    "url",
    [
        "hdfs://nn:8020/user/alice@CORP.COM/logs",
        "abfss://sales@account.dfs.core.windows.net/dt=2026-01-??/*.parquet",
    ],
)
def test_error_url_without_credentials_is_unchanged(url):
    error = ArmsparkError(ErrorCode.PATH_NOT_FOUND, url, path=url)

    assert str(error) == url
    assert error.fields == {"path": url}


def test_check_secret_parsed_as_yaml_alias_is_not_printed(run_command, config_path):
    config_path.write_text("spark:\n  spark.my.key: *SECRET\n")

    result = run_command("check", config_path, "--verbose", expected_status=2)

    assert result.error_code == ErrorCode.CONFIG_SYNTAX
    assert SECRET_SUFFIX not in result.err + result.out


def test_format_list_long_url_is_redacted_before_truncation():
    assert "SECRET" not in format_list([f"s3://KEY:{'SECRET' * 20}@bucket"])


@pytest.mark.usefixtures("fake_object_store")
def test_output_url_is_redacted_in_summaries_manifests_and_report(run_command, config_path):
    overrides = [f"output.path={STORE_URL}", f"recommend.output={STORE_URL}-lists"]
    commands = [(job, config_path, "--set", *overrides) for job in ("mine", "rules", "recommend", "check")]
    commands += [("show", STORE_URL), ("diff", STORE_URL), ("report", STORE_URL, "--to", "report.html")]

    results = [run_command(*arguments, "--verbose") for arguments in commands]
    stored_paths = [Path("report.html"), *Path().glob("out*/runs/*/manifest.json")]
    stored_texts = [path.read_text() for path in stored_paths]
    run = armspark.run(None, config_path, overrides=overrides)

    assert len(stored_texts) == 4
    for text in [*stored_texts, *(result.out + result.err for result in results), repr(run)]:
        assert "KEY:SECRET" not in text
