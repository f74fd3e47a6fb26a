"""Runs specs/NAME.spec through PostgreSQL's isolation tester, against expected/NAME.out.

With ACCEPT=1 in the environment, the output becomes the expected one.
"""

import os
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).parent


@pytest.mark.parametrize("spec", sorted(HERE.glob("specs/*.spec")), ids=lambda path: path.stem)
def test_spec(db, spec):
    pgxs = Path(db.cluster.server.config("pgxs"))
    output = subprocess.run(
        [pgxs.parents[1] / "test/isolation/isolationtester", db.conninfo()],
        input=spec.read_text(),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert output.returncode == 0, output.stdout
    expected = HERE / "expected" / f"{spec.stem}.out"
    if os.environ.get("ACCEPT"):
        expected.parent.mkdir(exist_ok=True)
        expected.write_text(output.stdout)
    assert output.stdout == expected.read_text()
