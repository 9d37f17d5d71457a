"""The bibliography, and the description of each method in the report."""

REFERENCES = {
    "mudata": "Bredikhin D, Kats I, Stegle O (2022). MUON: multimodal omics analysis framework. Genome Biology. "
    "doi:10.1186/s13059-021-02577-8",
    "deep_ida": "Wang J, Safo SE (2024). Deep IDA: a deep learning approach for integrative discriminant analysis of "
    "multi-omics data with feature ranking—an application to COVID-19. Bioinformatics Advances 4(1):vbae060. "
    "doi:10.1093/bioadv/vbae060",
    "sida": "Safo SE, Min EJ, Haine L (2021). Sparse linear discriminant analysis for multiview structured data. "
    "Biometrics.",
    "mkl": "Briscik M, Tazza G, Vidács L, Dillies MA, Déjean S (2024). Supervised multiple kernel learning approaches "
    "for multi-omics data integration. Preprint.",
    "simplemkl": "Rakotomamonjy A, Bach F, Canu S, Grandvalet Y (2008). SimpleMKL. Journal of Machine Learning "
    "Research 9:2491–2521.",
    "semkl": "Xu Z, Jin R, Yang H, King I, Lyu MR (2010). Simple and efficient multiple kernel learning by group "
    "lasso. Proceedings of the 27th International Conference on Machine Learning, 1175–1182.",
    "dalmkl": "Suzuki T, Tomioka R (2011). SpicyMKL: a fast algorithm for multiple kernel learning with thousands of "
    "kernels. Machine Learning 85(1–2):77–108. doi:10.1007/s10994-011-5252-9",
    "rmkl": "Wilson CM, Li K, Yu X, Kuan PF, Wang X (2019). Multiple-kernel learning for genomic data mining and "
    "prediction. BMC Bioinformatics 20(1). doi:10.1186/s12859-019-2992-1",
    "umkl": "Mariette J, Villa-Vialaneix N (2018). Unsupervised multiple kernel learning for heterogeneous data "
    "integration. Bioinformatics 34(6):1009–1015. doi:10.1093/bioinformatics/btx682",
    "kernel_pca": "Schölkopf B, Smola A, Müller KR (1997). Kernel principal component analysis. Artificial Neural "
    "Networks — ICANN'97, 583–588.",
    "elastic_net": "Zou H, Hastie T (2005). Regularization and variable selection via the elastic net. Journal of the "
    "Royal Statistical Society B 67(2):301–320.",
    "forest": "Breiman L (2001). Random forests. Machine Learning 45(1):5–32. doi:10.1023/A:1010933404324",
    "deep_cca": "Andrew G, Arora R, Bilmes J, Livescu K (2013). Deep canonical correlation analysis. Journal of "
    "Machine Learning Research: Workshop and Conference Proceedings.",
    "deep_gcca": "Benton A, Khayrallah H, Gujral B, Reisinger DA, Zhang S, Arora R (2019). Deep generalized canonical "
    "correlation analysis. Proceedings of the 4th Workshop on Representation Learning for NLP, 1–6.",
    "mogonet": "Wang T, Shao W, Huang Z, Tang H, Zhang J, Ding Z, Huang K (2021). MOGONET integrates multi-omics data "
    "using graph convolutional networks allowing patient classification and biomarker identification. Nature "
    "Communications 12(1). doi:10.1038/s41467-021-23774-w",
    "student": "Mirzaei A, Pourahmadi V, Soltani M, Sheikhzadeh H (2019). Deep feature selection using a "
    "teacher-student network. arXiv:1903.07045",
    "fdr": "Benjamini Y, Hochberg Y (1995). Controlling the false discovery rate: a practical and powerful approach "
    "to multiple testing. Journal of the Royal Statistical Society B 57(1):289–300.",
}

ESTIMATOR_DESCRIPTIONS = {
    "AutoClassifier": ("a weighted combination of classifiers", None),
    "DeepIDA": ("a classifier based on deep integrative discriminant analysis", "deep_ida"),
    "IDA": ("linear integrative discriminant analysis", "sida"),
    "SIDA": ("sparse integrative discriminant analysis", "sida"),
    "MKLClassifier": ("multiple kernel learning with a support vector machine", "mkl"),
    "DeepMKL": ("deep multiple kernel learning", "mkl"),
    "ElasticNet": ("penalised logistic regression", "elastic_net"),
    "RandomForest": ("a random forest", "forest"),
    "StackedSVM": ("a support vector machine on all features", None),
    "DeepCCA": ("deep canonical correlation analysis", "deep_cca"),
    "DeepGCCA": ("deep generalised canonical correlation analysis", "deep_gcca"),
    "RandomizedKCCA": ("randomised kernel canonical correlation analysis", None),
    "MOGONET": ("graph convolutional networks", "mogonet"),
    "TopFeatures": ("a classifier on the top-ranked features", None),
    "SklearnAdapter": ("a scikit-learn classifier", None),
    "Foreign": ("a scikit-learn classifier", None),  # Its name in results of format 1.
}
"""For each estimator class, its description and its key in `REFERENCES`."""

WEIGHTING_DESCRIPTIONS = {
    "evidence": ("weighted by their held-out likelihood", None),
    "average": ("weighted equally", None),
    "concat": ("replaced by one on all features", None),
    "statis": ("weighted by STATIS-UMKL", "umkl"),
    "sparse": ("weighted by sparse-UMKL", "umkl"),
    "full": ("weighted by full-UMKL", "umkl"),
    "simplemkl": ("weighted by SimpleMKL", "simplemkl"),
    "semkl": ("weighted by SEMKL", "semkl"),
    "dalmkl": ("weighted by DALMKL", "dalmkl"),
}
"""The same for each kernel weighting method."""


class Citations:
    """The keys of the cited references, numbered in the order of their first citation."""

    def __init__(self) -> None:
        self.cited_keys: list[str] = []

    def cite_reference(self, key: str | None) -> str:
        """Record a key of `REFERENCES`, and return its number in brackets after a no-break space."""
        if key is None:
            return ""
        if key not in self.cited_keys:
            self.cited_keys.append(key)
        return f"\xa0[{self.cited_keys.index(key) + 1}]"

    def describe_estimator(self, class_name: str) -> str:
        """Return the description of an estimator class, with its citation."""
        description, key = ESTIMATOR_DESCRIPTIONS.get(class_name, (f"the classifier {class_name}", None))
        return description + self.cite_reference(key)

    def describe_weighting(self, method: str, engine: str) -> str:
        """Return the description of a kernel weighting method, with the R package if `engine` is "r"."""
        description, key = WEIGHTING_DESCRIPTIONS[method]
        text = f"kernels {description}{self.cite_reference(key)}"
        if engine == "r":
            text += f" in the R package {'mixKernel' if key == 'umkl' else 'RMKL' + self.cite_reference('rmkl')}"
        return text
