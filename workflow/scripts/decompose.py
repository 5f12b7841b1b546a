from pathlib import Path

from bvcore.run.jobs import job
from bvcore.tables.decomposition import decomposition_rows
from bvcore.tables.files import write_rows
from bvcore.tables.stored import StoredExperiment

with job() as (run, (name, width, table)):
    experiment = StoredExperiment.of(run, name, [int(width)])
    write_rows(Path(table), decomposition_rows(experiment), run.study.rehearsal)
