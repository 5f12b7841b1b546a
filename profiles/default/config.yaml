# Snakemake applies this profile to every run, also beneath the others.
keep-going: true # one failed model stops only the tables that need it
rerun-triggers: mtime # the workflow itself knows which tables a change of settings outdates
rerun-incomplete: true # models are not declared outputs, so this can only rebuild tables and figures
nolock: true # the workflow holds a lock of its own, which a killed run cannot leave behind
scheduler: greedy # the default solves a linear program each time a job ends
