"""Contacts and a first screen beside squidpy's neighbourhood enrichment, and the screen of a large cohort."""

import shutil
from tempfile import TemporaryDirectory

import anndata
import numpy as np
import pandas as pd
import squidpy
from scipy import sparse
from stratascope.api import Study
from stratascope.spatial.delaunay import delaunay_graph
from stratascope.spatial.point_patterns import Pattern

from benchmarks.cohorts import DATA, import_real
from benchmarks.speed.cohorts import large
from benchmarks.speed.timing import row, seconds, stratascope


def schurch():
    """Both sides get the same graphs. squidpy shuffles each image 1,000 times, its default."""
    with TemporaryDirectory() as folder:
        import_real(study := Study(folder), "schurch-crc")
        cells = study.table("schurch-crc", "cells").astype({"cell_type": "category"})
        images = [
            (own["cell_type"], delaunay_graph(own[["x", "y"]].to_numpy())) for _, own in cells.groupby("sample_id")
        ]
        tissues = [
            anndata.AnnData(
                obs=pd.DataFrame({"type": types.cat.remove_unused_categories().array}).rename(index=str),
                obsp={"spatial_connectivities": sparse.csr_matrix(graph.matrix())},
            )
            for types, graph in images
        ]

        def theirs(tissues):
            for tissue in tissues:
                if tissue.obs["type"].nunique() > 1:
                    squidpy.gr.nhood_enrichment(tissue, "type", copy=True, show_progress_bar=False)

        def ours():
            for types, graph in images:
                every = np.arange(len(types))
                pattern = Pattern(
                    np.empty((len(types), 2)), types.cat.codes.to_numpy(int), len(types.cat.categories), graph
                )
                by_type = pattern.membership(every, np.ones(len(every)))
                by_type @ pattern.contacts(every), by_type @ pattern.expected_contacts(every)

        theirs(tissues[:1])  # to compile
        baseline = seconds(lambda: theirs(tissues))
        yield row("Contacts of schurch-crc's 140 images", 30, baseline, seconds(ours))
        for which in ("A first", "A second"):
            taken = stratascope(folder, "screen", "schurch-crc", "--outcome", "Group")[0]
            yield row(
                f"{which} `screen` of schurch-crc, beside that alone", 10 if "first" in which else None, baseline, taken
            )


def rows():
    if DATA.is_dir():
        yield from schurch()
    shutil.rmtree(large() / "derived", ignore_errors=True)
    taken, peak = stratascope(large(), "screen", "large")
    yield row("A first `screen` of 10 million cells", None, None, taken, f"peak {peak:.2f} GB")
    with TemporaryDirectory() as folder:  # a copy, since other benchmarks need the imported types
        taken, peak = stratascope(shutil.copytree(large(), f"{folder}/copy"), "phenotype", "large")
    yield row("`phenotype` of the same", None, None, taken, f"peak {peak:.2f} GB")
