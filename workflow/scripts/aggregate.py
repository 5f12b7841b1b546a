from pathlib import Path

from bvcore.run.jobs import job
from bvcore.tables.files import concatenate

with job() as (_, (table, *parts)):
    concatenate(Path(table), list(map(Path, parts)))
