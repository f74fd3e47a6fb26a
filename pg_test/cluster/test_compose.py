"""What can be checked of compose.yaml without a container engine."""

import subprocess

import pytest
import yaml

from harness import ROOT


def compose(major):
    text = (ROOT / "compose.yaml").read_text()
    return yaml.safe_load(text.replace("${PG:-18}", str(major)).replace("$$", "$"))


@pytest.mark.parametrize("major", [15, 16, 17, 18])
def test_the_data_is_in_the_named_volume(major):
    whole = compose(major)
    service = whole["services"]["memory"]
    volume, mount = service["volumes"][0].split(":")
    assert volume in whole["volumes"]
    assert service["build"]["args"]["PG"] == major
    # The images of 15 to 17 mount an anonymous volume on the folder "data".
    assert service["environment"]["PGDATA"] == f"{mount}/{major}/docker"
    assert whole["networks"]["memory"]["name"] == "memory"


@pytest.mark.parametrize(
    ("existing", "starts"),
    [(None, True), ("17/docker", True), ("16/docker", False), ("data", False)],
)
def test_no_empty_database_is_started_beside_an_existing_one(tmp_path, existing, starts):
    if existing:
        (tmp_path / existing).mkdir(parents=True)
        (tmp_path / existing / "PG_VERSION").write_text("16\n")
    image_entrypoint = tmp_path / "docker-entrypoint.sh"
    image_entrypoint.write_text('#!/bin/sh\necho "started $1"\n')
    image_entrypoint.chmod(0o755)

    service = compose(17)["services"]["memory"]
    command = [word.replace("/var/lib/postgresql", str(tmp_path)) for word in service["entrypoint"]]
    environment = {"PATH": f"{tmp_path}:/bin", "PGDATA": f"{tmp_path}/17/docker"}
    run = subprocess.run(
        [*command, service["command"]], env=environment, capture_output=True, text=True
    )
    assert (run.returncode, run.stdout) == ((0, "started postgres\n") if starts else (1, ""))
