from pathlib import Path

from bvcore.run.jobs import job
from bvcore.tables.analyses import ANALYSES
from bvcore.tables.files import write_rows
from bvcore.tables.stored import StoredExperiment

with job() as (run, (name, analysis, table)):
    write_rows(Path(table), ANALYSES[analysis](StoredExperiment.of(run, name)), run.study.rehearsal)
