# In: checked data.
# Out: results/models/…/predictions.h5 and weights.pt, for each architecture × width × split × seed.
# Snakemake deletes a job's outputs when it starts, so the declared output is only a receipt, and the models are safe.


rule try_networks:
    output:
        receipt=temp(touch(RECEIPTS / "networks")),
    log:
        LOGS / "try_networks.log",
    retries: 0
    localrule: True
    params:
        script=script("try_networks"),
    shell:
        "{params.script} {log:q}"


rule train:
    input:
        unpack(schedule.training_inputs),
    output:
        receipt=temp(touch(RECEIPTS / "train/{pack}")),
    log:
        LOGS / "train/{pack}.log",
    retries: launch.training_retries
    threads: requests.training_threads
    resources:
        gpu=requests.local_gpus,
        runtime=requests.training_minutes,
        mem_mb=requests.training_memory,
    params:
        script=script("train"),
        models=schedule.models_to_train,
    message:
        "train writes\n{params.models}"
    shell:
        "{params.script} {log:q} {wildcards.pack:q}"


rule evaluate:
    input:
        unpack(schedule.evaluation_inputs),
    output:
        receipt=temp(touch(RECEIPTS / "evaluate/{key}/{pack}")),
    log:
        LOGS / "evaluate/{key}/{pack}.log",
    threads: requests.evaluation_threads
    resources:
        gpu=requests.local_gpus,
        runtime=requests.evaluation_minutes,
        mem_mb=requests.evaluation_memory,
    params:
        script=script("evaluate"),
    message:
        "evaluate predicts {wildcards.key} from the weights of {wildcards.pack}"
    shell:
        "{params.script} {log:q} {wildcards.pack:q} {wildcards.key:q}"
