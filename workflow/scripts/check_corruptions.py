from bvcore.data.sources import check_corruptions
from bvcore.run.jobs import job

with job() as (run, (key,)):
    check_corruptions(run.plan, key)
