"""No sandbox follows code into a container. The lines are judged, and never run."""

import pytest

from tests.routine.session import PROJECT, Session, codes

RUNS_CODE = """\
docker exec web pytest
docker exec -it web python manage.py test
docker container exec web npm test
docker exec web sh -c 'cd /app && make'
docker exec web ./run.sh
docker exec web python app.py
docker exec web uv run pytest
podman exec web cargo test
docker compose exec -T web pytest -q
docker-compose run --rm web pytest
docker run --rm app:dev pytest
kubectl exec web -- pytest
npm test && docker exec web pytest
""".splitlines()


@pytest.fixture(scope="module")
def written():
    session = Session()
    session.call("Write", "done", file_path=f"{PROJECT}/conftest.py", content="")
    return session


@pytest.mark.parametrize("line", RUNS_CODE)
def test_code_in_a_container_waits_once_the_session_has_written(written, line):
    verdict = written.run(line)
    assert verdict.outcome == "pending" and codes(verdict) & {"no_sandbox", "unconfined"}


def test_it_runs_before_that_unless_the_line_itself_writes():
    assert Session().run("docker exec web pytest").outcome == "allow"
    assert Session().run("echo x > conftest.py; docker exec web pytest").outcome == "pending"


@pytest.mark.parametrize("line", ["docker exec web ls /app", "docker compose exec web cat a.log"])
def test_what_can_be_read_does_not_wait(written, line):
    assert written.run(line).outcome == "allow"
