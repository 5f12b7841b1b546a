from pathlib import Path

from bvcore.files import write_bytes
from bvcore.report.page import render
from bvcore.run.jobs import job

with job() as (run, (page,)):
    write_bytes(Path(page), render(run).encode())
