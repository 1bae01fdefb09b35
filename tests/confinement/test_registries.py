import json
from zipfile import ZipFile

from remit.host.confinement.registries import registry_hosts
from tests.workspace.desk import furnish


def test_cargo_installs_from_the_indexes_that_the_person_has_used(tmp_path):
    index = {"dl": "https://files.invalid/crates", "api": "https://publish.invalid"}
    files = {
        "config.toml": '[source.own]\nregistry = "sparse+https://own.invalid/i/"\n',
        "registry/index/index.invalid-1949cf8c/config.json": json.dumps(index),
        "registry/index/forge.invalid-1ecc6299/config.json": json.dumps(index),
        "registry/index/forge.invalid-1ecc6299/.git/HEAD": "",
    }
    furnish(tmp_path / ".cargo", files)
    hosts = registry_hosts({"HOME": str(tmp_path)})
    assert hosts == [f"{name}.invalid:443" for name in ("files", "index", "own")]


def test_maven_installs_from_its_mirrors_and_its_built_in_repository(tmp_path):
    settings = "<!-- <url>https://old.invalid</url> --><url> http://mirror.invalid:81/a </url>"
    furnish(tmp_path, {".m2/settings.xml": settings, "maven/bin/mvn": "", "maven/lib/a": ""})
    (tmp_path / "maven/bin/mvn").chmod(0o755)
    with ZipFile(tmp_path / "maven/lib/maven-model-builder-3.9.jar", "w") as jar:
        jar.writestr("org/apache/maven/model/pom-4.0.0.xml", "<url>https://central.invalid/</url>")
    hosts = registry_hosts({"HOME": str(tmp_path), "PATH": f"{tmp_path}/maven/bin"})
    assert hosts == ["central.invalid:443", "mirror.invalid:81"]
