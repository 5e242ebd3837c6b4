"""Real cohorts as tissues in memory."""

import numpy as np
from stratascope.data.outcomes import Classes
from stratascope.data.tissue import Tissue
from stratascope.models.base_settings import OutcomeSettings
from stratascope.stats.batches import patient_batches
from stratascope.workflows.tissues import model_features, read_images, usable_samples


def real_task(study, name, outcome_name=None, classes=None):
    """The tissue and the outcome that `train` would use; with `classes`, of those classes' patients alone."""
    cohort, settings = study.workspace.cohort(name), OutcomeSettings()
    samples, ids, _ = usable_samples(cohort, settings.min_cells)
    features = model_features(cohort, settings)
    tissue = Tissue.of(read_images(cohort, samples.index, features), ids.get_indexer(samples["patient_id"]), features)
    known, outcome = cohort.outcome(cohort.outcome_info(outcome_name), ids)
    if classes:
        label = np.array([classes.index(own) if own in classes else -1 for own in outcome.names])[outcome.label]
        known, outcome = known[label >= 0], Classes(label[label >= 0], classes)
    return tissue.only(known), outcome.within(patient_batches(cohort.samples, ids[known]))
