# In: stored predictions.
# Out: results/<experiment>/width-<w>/decomposition.csv, and a table for each further analysis.


rule decompose:
    input:
        predictions=schedule.predictions_for_width,
    output:
        table=schedule.results.width_table("{experiment}", "{width}"),
    log:
        LOGS / "decompose/{experiment}/width-{width}.log",
    resources:
        runtime=requests.analysis_minutes,
        mem_mb=requests.analysis_memory,
    params:
        script=script("decompose"),
    message:
        "decompose writes {output.table}"
    shell:
        "{params.script} {log:q} {wildcards.experiment:q} {wildcards.width} {output.table:q}"


for table in schedule.analyses:

    rule:
        name:
            table
        input:
            predictions=schedule.predictions_for_table(table),
        output:
            table=report(
                schedule.results.table("{experiment}", table),
                caption="../report/table.rst",
                category="{experiment}",
                labels={"name": f"{table}.csv"},
            ),
        log:
            LOGS / table / "{experiment}.log",
        resources:
            runtime=requests.analysis_minutes,
            mem_mb=requests.analysis_memory,
        params:
            script=script("analyse"),
        message:
            "{rule} writes {output.table}"
        shell:
            "{params.script} {log:q} {wildcards.experiment:q} {rule} {output.table:q}"
