"""The descriptions of the arguments that the tools share, for `document_parameters`."""

from omicsint._docs import ESTIMATOR_PARAMETERS

TOOL_PARAMETERS = {
    "mdata": "The cohort. Any sample may lack any modality, and entries may be NaN.",
    "label": """The column to predict: one of `mdata.obs`, or `"mod:column"`. By default the one that the reader or
        dataset recorded, else the only categorical column.""",
    "mods": "The modalities to use; by default all.",
    "layer": "A layer to use in place of X, or a mapping of layers by modality.",
    "mask_obs": "The samples that the fit may use: booleans, or the name of a boolean column.",
    "groups": """A column that names each sample's subject. By default the one that the reader recorded, else one that
        evidently names subjects. Replicates are detected too. False declares all samples independent.""",
    "covariates": 'Numeric or categorical columns, which are added as the modality `"covariates"`.',
    "positive": "Of two classes, the positive one; by default the disease or event, or else the last category.",
    "key_added": "The key under which the result is stored; by default the name of the tool.",
    "copy": "Return a copy with the result, and leave `mdata` unchanged.",
    "random_state": ESTIMATOR_PARAMETERS["random_state"],
    "n_jobs": "The number of processes, as in joblib. The results do not depend on it.",
    "checkpoint": "A directory in which finished fits are saved, so that an interrupted call can resume.",
    "progress": ESTIMATOR_PARAMETERS["progress"],
    "verbose": "Print a summary of the result.",
}
