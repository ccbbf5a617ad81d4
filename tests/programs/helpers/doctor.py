"""Runs `rocesw doctor`."""

import json
import os
import subprocess

from conftest import program
from probe import PATIENCE_S


def run_doctor(socket, *words, prefix=(), root=""):
    return subprocess.run([*prefix, program("rocesw"), "--socket", socket, "doctor", *words],
                          env={**os.environ, "ROCESW_MACHINE_ROOT": str(root)}, text=True,
                          capture_output=True, timeout=2 * PATIENCE_S)


def doctor(*arguments, **options):
    """Maps "CHECK SUBJECT" to "STATUS: FOUND; FIX", with a line for each finding."""
    result = run_doctor(*arguments, "--json", **options)
    assert result.stdout, result.stderr
    rows, findings = json.loads(result.stdout)["doctor"], {}
    assert result.returncode == any(row["status"] == "failed" for row in rows), result.stderr
    assert len(result.stderr.splitlines()) == result.returncode, result.stderr
    for row in rows:
        assert row["fix"] or row["status"] in ("ok", "skipped"), row
        key = f"{row['check']} {row['subject']}"
        findings[key] = findings.get(key, "") + "{status}: {found}; {fix}\n".format(**row)
    return findings


def statuses(findings):
    return {key: text.split(":")[0] for key, text in findings.items()}


def says(text, *parts):
    return all(part in text for part in parts)
