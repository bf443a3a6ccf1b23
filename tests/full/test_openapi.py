import subprocess
import sys
from pathlib import Path

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"


def test_schemathesis_finds_no_fault(url, tmp_path):
    flags = [
        "--checks",
        CHECKS,
        "--header",
        "Authorization: Bearer made-up",
        "--seed",
        "0",
        "--max-examples",
        "100",
    ]
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{url}/openapi.json", *flags]
    assert subprocess.run(command, cwd=tmp_path).returncode == 0
