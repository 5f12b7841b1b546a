from bvcore.networks.trial import try_network
from bvcore.run.jobs import job

with job() as (run, _):
    for setup in dict.fromkeys(model.setup for model in run.plan.models(run.study.selected) if model.setup.code):
        try_network(setup)
