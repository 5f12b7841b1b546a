from bvcore.networks.trial import try_network
from bvcore.run.backlog import Backlog
from bvcore.run.jobs import job
from bvcore.run.memory import note_parameters

with job() as (run, _):
    to_train = filter(Backlog(run).must_train, run.plan.models(run.study.selected))
    for setup in dict.fromkeys(model.setup for model in to_train if model.setup.code):
        note_parameters(run, setup, try_network(setup))
