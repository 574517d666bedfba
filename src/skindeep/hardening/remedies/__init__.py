"""The remedies, a file each. A remedy takes a treatment, and gives it back with something added."""

from skindeep.hardening.remedies import batch_norm, cure, groups, pseudo_labels, site_labels, stock, surfaces

# What anyone would do. This is the control.
STOCK = (stock.REMEDY, site_labels.REMEDY)
# These take away nothing that could be evidence, so they need no trial of their own.
SAFE = (groups.REMEDY, cure.OF_PLAIN_SHORTCUTS, pseudo_labels.REMEDY, batch_norm.REMEDY, surfaces.CHECK)
# These may destroy real evidence, so each must win a trial.
ON_TRIAL = (*cure.OF_EACH_OTHER_CUE, surfaces.REMEDY)
