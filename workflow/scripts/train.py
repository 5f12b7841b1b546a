from bvcore.run.jobs import job
from bvcore.training.job import TrainingJob

with job(on_device=True) as (run, (pack,)):
    TrainingJob(run, run.training_packs[pack]).run()
