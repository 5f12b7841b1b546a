# In: the experiments' tables.
# Out: results/figures/*.pdf and *.png, each with the table that it plots, and results/report.html.


rule figure:
    input:
        unpack(schedule.figure_inputs),
    output:
        pdf=schedule.results.figure("{figure}", "pdf"),
        png=report(
            schedule.results.figure("{figure}", "png"),
            caption="../report/figure.rst",
            category=schedule.category,
            labels={"name": "{figure}"},
        ),
        table=schedule.results.figure("{figure}", "csv"),
    log:
        LOGS / "figure/{figure}.log",
    wildcard_constraints:
        figure=schedule.pattern(schedule.products.views),
    retries: 0
    localrule: True
    params:
        script=script("figure"),
        caption=schedule.caption,
    message:
        "figure writes {output.pdf}"
    shell:
        "{params.script} {log:q} {wildcards.figure:q}"


rule report_page:
    input:
        contents=schedule.report_inputs,
    output:
        page=schedule.results.report,
    log:
        LOGS / "report.log",
    retries: 0
    localrule: True
    params:
        script=script("report_page"),
    message:
        "report_page writes {output.page}"
    shell:
        "{params.script} {log:q} {output.page:q}"
