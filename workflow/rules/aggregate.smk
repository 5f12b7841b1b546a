# In: an experiment's single-width tables.
# Out: results/<experiment>/decomposition.csv.


rule aggregate:
    input:
        tables=schedule.width_tables,
    output:
        table=report(
            schedule.results.table("{experiment}"),
            caption="../report/table.rst",
            category="{experiment}",
            labels={"name": "decomposition.csv"},
        ),
    log:
        LOGS / "aggregate/{experiment}.log",
    retries: 0
    localrule: True
    params:
        script=script("aggregate"),
    message:
        "aggregate writes {output.table}"
    shell:
        "{params.script} {log:q} {output.table:q} {input.tables:q}"
