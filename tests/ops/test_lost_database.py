from click.testing import CliRunner

from remit.cli import cli
from tests.support.databases import database_url


def test_a_command_that_loses_its_database_says_so(postgres, monkeypatch):
    async def hang_up(connection):
        await connection.execute("SELECT pg_terminate_backend(pg_backend_pid())")

    monkeypatch.setattr("remit.store.migrate.migrate", hang_up)
    monkeypatch.setattr("remit.cli.hide_secret_settings", lambda: None)
    env = {"REMIT_DATABASE_URL": database_url(postgres.connect)}
    result = CliRunner().invoke(cli, ["migrate"], env=env)
    assert result.exit_code == 1
    assert "Error: Lost the connection to Postgres" in result.output
