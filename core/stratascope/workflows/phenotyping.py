"""Cell types from intensities. They become the cohort's types in use."""

from itertools import islice

import numpy as np
import pandas as pd

from stratascope.data.tissue import Image
from stratascope.errors import InputError, counted, some
from stratascope.progress import Progress, stage
from stratascope.readers.values import need_column
from stratascope.settings import PhenotypeSettings
from stratascope.spatial.clustering import leiden_and_umap
from stratascope.spatial.lineages import lineage_of, propose_names
from stratascope.spatial.panel import MarkerScale
from stratascope.store.cohort import Cohort
from stratascope.store.derived import CellClusters
from stratascope.store.labels import Retyping
from stratascope.store.workspace import Workspace
from stratascope.workflows.measuring import over_samples
from stratascope.workflows.retyping import retype

MIN_LINEAGE_MARKERS = 3
MAX_COMPONENTS = 30
VOTERS = 15
MAX_SHOWN_MARKERS = 60
_MARKERS_A_CLUSTER = 3
_CLIP = 6  # standard deviations


def _markers(cohort: Cohort, settings: PhenotypeSettings) -> list[str]:
    if not cohort.markers:
        raise InputError(f"The cells of '{cohort.name}' have no markers to tell their types by.")
    if settings.markers:
        return list(dict.fromkeys(need_column(name, cohort.markers, "The cohort's panel") for name in settings.markers))
    if cohort.is_wide:  # a few counts a gene are too noisy to go by the lineage markers alone
        return cohort.meta["variable_markers"]
    known = [name for name in cohort.markers if lineage_of(name)]
    return known if len(known) >= MIN_LINEAGE_MARKERS else cohort.markers


def _telling(means: pd.DataFrame) -> list[str]:
    """Of many markers [clusters, markers], the lineage markers and those that most set each cluster apart."""
    if means.shape[1] <= MAX_SHOWN_MARKERS:
        return list(means)
    own = {name for _, row in (means - means.median()).iterrows() for name in row.nlargest(_MARKERS_A_CLUSTER).index}
    return [name for name in means if name in own or lineage_of(name)]


def phenotype(workspace: Workspace, name: str, settings: PhenotypeSettings, progress: Progress) -> list[str]:
    """Leiden clusters of a sample of the cells. Every cell takes the commonest among its nearest in that sample."""
    from sklearn.decomposition import PCA
    from sklearn.neighbors import KNeighborsClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import FunctionTransformer, StandardScaler

    cohort = workspace.cohort(name)
    markers, share = _markers(cohort, settings), settings.cells / cohort.samples["cells"].sum()

    def sampled(image: Image) -> np.ndarray:
        rng = np.random.default_rng([settings.seed, len(image)])
        return image.cell[rng.permutation(len(image))[: int(np.ceil(share * len(image)))]]

    cell = pd.Index(np.concatenate(list(over_samples(cohort, [], sampled, stage(progress, "Sampling cells", 0, 0.1)))))
    values = np.empty((len(cell), len(markers)), np.float32)
    for rows, own in cohort.marker_pieces("cell", markers):
        place = cell.get_indexer(rows["cell"])
        values[place[place >= 0]] = own[place >= 0]
    if len(cell) < 2 * VOTERS or not (pd.DataFrame(values).std() > 0).any():
        raise InputError(f"Phenotyping needs at least {2 * VOTERS} cells, whose markers differ.")
    scale, bounded = MarkerScale.fit(values), FunctionTransformer(lambda z: np.nan_to_num(z).clip(-_CLIP, _CLIP))
    space = make_pipeline(
        FunctionTransformer(scale), StandardScaler(), bounded, PCA(min(MAX_COMPONENTS, len(markers)), random_state=0)
    )
    points = space.fit_transform(values)
    progress(0.15, "Clustering cells")
    cluster, xy = leiden_and_umap(points, settings.resolution, settings.seed)
    means = pd.DataFrame(scale(values), columns=markers).groupby(cluster).mean()
    means = means[_telling(means)]
    levels = ((means - means.min()) / (means.max() - means.min())).fillna(0)
    proposed, voters = propose_names(levels), KNeighborsClassifier(VOTERS, algorithm="brute").fit(points, cluster)
    places = pd.DataFrame(xy, cell, ["umap_1", "umap_2"])

    with CellClusters.writing(cohort, CellClusters.NAME) as writer:
        sizes, done = np.zeros(len(levels), int), stage(progress, "Assigning cells", 0.6, 0.95)
        for part, own in islice(cohort.marker_pieces("sample, cell", markers), 1, None):
            found = voters.predict(space.transform(own)).astype(np.int16)
            sizes += np.bincount(found, minlength=len(sizes))
            writer.put("cell_clusters", part.assign(cluster=found).join(places, on="cell"))
            done(sizes.sum() / cohort.samples["cells"].sum())
        rows = (
            levels.rename_axis("cluster").melt(ignore_index=False, var_name="marker", value_name="level").reset_index()
        )
        writer.put(
            "cluster_profiles", rows.assign(proposed=rows["cluster"].map(proposed), cells=sizes[rows["cluster"]])
        )
    counts = pd.Series(sizes).groupby(proposed).sum().sort_values(ascending=False)
    notes = [
        f"Clustered {len(cell):,} cells by {some(markers, 40)} into {counted(len(levels), 'cluster')}.",
        f"Proposed the types {', '.join(f'{kind} ({count:,})' for kind, count in counts.items())}.",
        "Check them against the heat map and the tissue.",
    ]
    retype(workspace, cohort, Retyping(clusters=proposed.to_dict()), notes)
    return notes
