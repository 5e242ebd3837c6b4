"""The clusters that `phenotype` found, beside the types that their cells have now."""

import pandas as pd

from stratascope.store.cohort import Cohort
from stratascope.store.derived import CellClusters


def mapped_cells(clusters: CellClusters, cohort: Cohort) -> pd.DataFrame:
    """The cells that were clustered: cluster, umap_1, umap_2 and cell_type."""
    return clusters.mapped.join(cohort.types_of(clusters.mapped.index))


def cluster_levels(clusters: CellClusters, cohort: Cohort) -> pd.DataFrame:
    """[clusters, markers], each cluster named by its number, its commonest type and its size."""
    profiles, cells = clusters.table("cluster_profiles"), mapped_cells(clusters, cohort)
    levels = profiles.pivot_table("level", "cluster", "marker", sort=False)
    types, sizes = [*cohort.cell_types, "No type"], profiles.groupby("cluster")["cells"].first()
    commonest = cells.groupby("cluster")["cell_type"].agg(lambda codes: types[codes.mode().iat[0]])
    names = [f"{number}: {commonest.get(number, 'Empty')} ({sizes[number]:,})" for number in levels.index]
    return levels.set_axis(pd.Index(names, name="cluster"))
