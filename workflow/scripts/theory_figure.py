from bvcore.figures.style import save
from bvcore.figures.theory import FIGURES
from bvcore.run.jobs import job
from bvcore.store.layout import Results

with job() as (run, (name,)):
    save(FIGURES[name](), Results.of(run.study).figure(name, "pdf"))
