from bvcore.figures.views import draw_stored
from bvcore.run.jobs import job

with job() as (run, (name,)):
    draw_stored(run, name)
