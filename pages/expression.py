"""Predicted expression over the H&E, and what the model made of the tissue."""

import pandas as pd
import streamlit as st
from stratascope.figures.markers import heatmap
from stratascope.figures.patients import distribution, grouped_bars, patient_map
from stratascope.figures.spots import gene_neighbours, spots_over_image
from stratascope.figures.tissue import Panel
from stratascope.readers.genesets import read_gmt
from stratascope.results.findings import expression_findings
from stratascope.selection.divisions import in_order
from stratascope.stats.agreement import pathway_enrichment
from stratascope.ui.access import may_change
from stratascope.ui.charts import chart
from stratascope.ui.selection import labelled_expression_runs, open_run, shown_expression_run
from stratascope.ui.spot_accuracy import heading
from stratascope.ui.uploads import pick_files
from stratascope.ui.widgets import choose, plain, show_table, stop_with, tabs

EXTREMES = 10

st.title("Expression")
if (run := shown_expression_run()) is None:
    stop_with(
        "This page shows gene expression predicted from H&E. There is no such run yet.", "sections", "Train on sections"
    )
heading(run)
cohort, spots = run.cohort, run.spots
if has_domains := "domain" in spots:
    spots["domain"] = in_order(spots["domain"].map("Domain {}".format))
st.markdown(plain(" ".join(expression_findings(run))))
st.caption(plain(" ".join(run.meta["notes"])))
if run.has("reliability"):
    st.button(
        "Calibration and baselines",
        type="tertiary",
        icon=":material/arrow_forward:",
        on_click=open_run,
        args=(run.id, "calibration"),
    )
tab = tabs(["Genes", "Domains", "Spot map", "Markers", "Best and worst", "Gene graph", "Model", "Shared genes"])
if run.meta["kind"] == "trained" and tab in ("Domains", "Spot map", "Markers", "Model"):
    st.caption(
        "Domains, gates and the map describe the final model, which trained on these spots. They are not held out."
    )

if tab in ("Genes", "Domains"):
    controls = st.container(horizontal=True)
    with controls:
        section = (
            cohort.sections.reset_index()
            .set_index("section_id")
            .loc[choose("Section", cohort.sections["section_id"], "section")]
        )
    own, ranges = spots[spots["section"] == section["section"]], {}
    if tab == "Genes":
        rank = {gene: number for number, gene in enumerate(run.meta["genes"])}
        with controls:
            gene = choose(
                "Gene", sorted(run.genes_in(section["section"]), key=lambda gene: rank.get(gene, len(rank))), "gene"
            )
        own = own.join(run.gene(gene))
        panels = [
            Panel("Predicted", own["predicted"]),
            Panel("Uncertainty: half the 90% interval", own["half_width"], "importance"),
        ]
        if own["measured"].notna().any():
            error = Panel("Error: predicted less measured", own["predicted"] - own["measured"], "signed")
            panels = [Panel("Measured", own["measured"]), panels[0], error, panels[1]]
            both = own[["measured", "predicted"]].stack()
            ranges = dict.fromkeys(["Measured", "Predicted"], (both.quantile(0.02), both.quantile(0.99)))
    else:
        review = pd.Series(
            pd.Categorical.from_codes(own["review"] * 1, ["Not flagged", "For a pathologist"]), own.index
        )
        views = {}
        if has_domains:
            gate = Panel("Gate: reliance on the domain", own["gate"])
            views["Domains"] = [Panel("Domain", own["domain"]), gate]
            views["Edge types"] = [Panel("Main edge type", in_order(spots["kind"])[own.index]), gate]
        views["Spots to review"] = [Panel("To review", review), Panel("Uncertainty", own["uncertainty"], "importance")]
        with controls:
            panels = views[choose("Show", views, "show")]
    with controls:
        opacity = st.slider("Spot opacity", 0.0, 1.0, 0.9, key="opacity", bind="query-params")
    picture = cohort.thumbnail(section["section"]), (section["width"], section["height"]), opacity
    chart(spots_over_image(own, panels, *picture, ranges), own.drop(columns="section"), "spots")
elif tab == "Spot map":
    mapped = spots.dropna(subset="umap_1").set_index("spot_id")
    colours = {"Domain": mapped["domain"], "Edge type": in_order(mapped["kind"])} if has_domains else {}
    colours |= {"Section": in_order(mapped["section_id"]), "Uncertainty": mapped["uncertainty"]}
    values = colours[choose("Colour by", colours, "colour", width=320)]
    st.caption(f"{len(mapped):,} of the {len(spots):,} spots, by their predicted landmark genes.")
    chart(patient_map(mapped, values), mapped.reset_index(), "spot-map")
elif tab == "Markers":
    if not has_domains:
        stop_with("This run's model finds no domains, so there are no markers of them.")
    markers = run.table("markers")
    top = markers.sort_values(["domain", "z"], ascending=[True, False]).groupby("domain").head(6)["gene"].unique()
    profile = markers.pivot(index="domain", columns="gene", values="z")[top].rename(index="Domain {}".format)
    st.caption(f"Descriptive: each domain's highest genes, by {markers['source'].iat[0]} expression.")
    chart(heatmap(profile, "SD"), markers, "markers")
elif tab == "Best and worst":
    if not run.has("scores"):
        stop_with("These sections have no measured expression to compare with.")
    genes = (
        run.table("scores")
        .loc[lambda rows: (rows["model"] == run.meta["model"]) & (rows["metric"] == "gene_pcc")]
        .groupby("gene")["value"]
        .agg(pcc="mean", sections="count")
    )
    scored = spots.dropna(subset="pcc")[["section_id", "spot_id", "pcc", "error", "uncertainty"]]
    for name, table in {"genes": genes.reset_index(), "spots": scored}.items():
        table = table.sort_values("pcc", ascending=False)
        for place, end, rows in zip(st.columns(2), ("Best", "Worst"), (table, table[::-1]), strict=True):
            with place:
                st.subheader(f"{end} {name}")
                show_table(rows, f"{end.lower()}-{name}", rows.head(EXTREMES))
elif tab == "Gene graph":
    if not run.has("gene_edges"):
        stop_with("This run decoded no further genes, so it has no gene graph.")
    edges = run.table("gene_edges")
    gene = choose("Gene", run.meta["genes"], "gene", width=320)
    edges = edges[edges["gene"] == gene]
    left, right = st.columns(2)
    with left:
        chart(gene_neighbours(gene, edges), edges, "neighbours")
    right.dataframe(edges.drop(columns="gene"), hide_index=True)
elif tab == "Model":
    if not run.has("layers"):
        stop_with("This run's layers have no edge types.")
    layers = run.table("layers").assign(series=lambda rows: rows["layer"].map("Layer {}".format))
    plots = {
        "distance": ("pair", "Frobenius distance between projections"),
        "gate": ("edge_type", "Each edge type's gate"),
    }
    for place, (column, (name, title)) in zip(st.columns(2), plots.items(), strict=True):
        with place:
            means = (
                layers.groupby(["series", name])[column]
                .mean()
                .rename_axis(["series", "name"])
                .reset_index(name="value")
            )
            chart(grouped_bars(means, title, ".1f"), layers, column)
    st.caption("Projections start apart at random, so distance alone does not show that they learned to differ.")
    by_spot = spots.set_index("spot_id")
    chart(
        distribution(by_spot["gate"], in_order(by_spot["kind"]), "CrossScaleGate weight"),
        spots[["section_id", "spot_id", "kind", "gate"]],
        "gates",
    )
else:
    trained = {label: other for label, other in labelled_expression_runs().items() if other.has("genes")}
    chosen = st.multiselect(
        "Runs, one a tissue", trained, [label for label, other in trained.items() if other.id == run.id]
    )
    if not (tables := [trained[label].table("genes") for label in chosen]):
        stop_with("Choose the trained runs whose spatially variable genes to compare.")
    shared = sorted(set.intersection(*(set(table.loc[table["role"] == "landmark", "gene"]) for table in tables)))
    with st.expander(f"{len(shared)} genes are landmarks in all of these"):
        show_table(pd.DataFrame({"gene": shared}), "shared-genes")
    if may_change() and (files := pick_files("Gene sets, for pathway enrichment", "gmt", many=True, endings=(".gmt",))):
        sets = {name: genes for file in files for name, genes in read_gmt(file).items()}
        enriched = pathway_enrichment(shared, set.intersection(*(set(table["gene"]) for table in tables)), sets)
        show_table(enriched, "pathways", enriched.head(200).rename(columns={"q": "FDR"}))
        st.caption("Against the genes that every chosen run could have picked.")
