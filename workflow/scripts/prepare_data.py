from pathlib import Path

from bvcore.data.sources import prepare
from bvcore.run.jobs import job

with job() as (run, (key, target)):
    prepare(run.plan, key, Path(target))
