from bvcore.run.jobs import job
from bvcore.training.evaluation import evaluate

with job(on_device=True) as (run, (pack, key)):
    evaluate(run, run.evaluation_packs[pack], run.plan.test_set(key))
