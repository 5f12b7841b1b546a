# In: the files in data_dir, fetched if they are missing, or the user's own.
# Out: checked copies for the jobs to read.
# These rules run where Snakemake does, as compute nodes often have no network.


rule prepare_data:
    output:
        data=schedule.results.data("{key}"),
    log:
        LOGS / "prepare_data/{key}.log",
    retries: 0
    localrule: True
    resources:
        download=1,
    params:
        script=script("prepare_data"),
    shell:
        "{params.script} {log:q} {wildcards.key:q} {output.data:q}"


rule check_corruptions:
    output:
        receipt=temp(touch(RECEIPTS / "corruptions/{key}")),
    log:
        LOGS / "check_corruptions/{key}.log",
    retries: 0
    localrule: True
    resources:
        download=1,
    params:
        script=script("check_corruptions"),
    shell:
        "{params.script} {log:q} {wildcards.key:q}"
