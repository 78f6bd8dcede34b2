"""The exact classes and functions, besides estimators, in which fitted models and stages keep their state.

skops calls whatever is listed here with arguments from the file. So list nothing that runs code or writes a file.
"""

_LOSSES = """AbsoluteError ExponentialLoss HalfBinomialLoss HalfGammaLoss HalfMultinomialLoss HalfPoissonLoss
    HalfSquaredError HalfTweedieLoss HalfTweedieLossIdentity HuberLoss PinballLoss"""
_DISTANCES = """BrayCurtis Canberra Chebyshev Dice Euclidean Hamming Haversine Jaccard Kulsinski Mahalanobis
    Manhattan Matching Minkowski RogersTanimoto RussellRao SEuclidean SokalMichener SokalSneath"""
_COMPILED_LOSSES = " ".join(f"Cy{name}" for name in _LOSSES.split())
_NULLABLE = """BooleanDtype Float32Dtype Float64Dtype Int8Dtype Int16Dtype Int32Dtype Int64Dtype StringDtype
    UInt8Dtype UInt16Dtype UInt32Dtype UInt64Dtype"""

# By the module that defines them. pandas 3 gives its public classes the module "pandas".
_BY_MODULE = {
    "builtins": "bytearray bytes complex frozenset object range",
    "collections": "OrderedDict defaultdict",
    "datetime": "date datetime time timedelta timezone",
    "decimal": "Decimal",
    "functools": "partial",
    "featsift.models.adapters.boosters": "FittedBooster",
    "featsift.models.adapters.columns_seen": "Seen",
    "featsift.models.adapters.composite": "Place",
    "featsift.models.named": "_for_boosting _with_dates_as_numbers",
    "numpy": "dtype max mean median min sum",
    "pandas": f"Interval Period {_NULLABLE}",
    "pandas._libs.interval": "Interval",
    "pandas._libs.missing": "NAType",
    "pandas._libs.tslibs.offsets": "BusinessDay Day Hour Minute MonthEnd QuarterEnd Second Week YearEnd",
    "pandas._libs.tslibs.period": "Period",
    **{f"pandas.core.arrays.{name}": _NULLABLE for name in ("boolean", "floating", "integer", "string_")},
    "scipy._lib.array_api_compat.numpy._aliases": "asarray",
    "scipy.interpolate._bsplines": "BSpline",
    "scipy.optimize._optimize": "OptimizeResult",
    **{f"scipy.sparse._{form}": f"{form}_array {form}_matrix" for form in ("coo", "csc", "csr", "dia")},
    "_loss": _COMPILED_LOSSES,
    "sklearn._loss._loss": _COMPILED_LOSSES,
    "sklearn._loss.link": "HalfLogitLink IdentityLink Interval LogitLink LogLink MultinomialLogit",
    "sklearn._loss.loss": _LOSSES,
    "sklearn.calibration": "_CalibratedClassifier",
    "sklearn.cluster._bisect_k_means": "_BisectingTree",
    "sklearn.cluster._kmeans": "_kmeans_single_elkan _kmeans_single_lloyd",
    "sklearn.compose._column_transformer": "_RemainderColsList make_column_selector",
    "sklearn.ensemble._hist_gradient_boosting.predictor": "TreePredictor",
    "sklearn.feature_selection._mutual_info": "mutual_info_classif mutual_info_regression",
    "sklearn.feature_selection._univariate_selection": "chi2 f_classif f_regression r_regression",
    "sklearn.gaussian_process.kernels": """CompoundKernel ConstantKernel DotProduct Exponentiation ExpSineSquared
        Matern PairwiseKernel Product RationalQuadratic RBF Sum WhiteKernel""",
    "sklearn.impute._iterative": "_ImputerTriplet",
    "sklearn.linear_model._sgd_fast": "EpsilonInsensitive Hinge ModifiedHuber SquaredEpsilonInsensitive SquaredHinge",
    "sklearn.metrics._classification": """accuracy_score balanced_accuracy_score brier_score_loss cohen_kappa_score
        d2_brier_score d2_log_loss_score f1_score fbeta_score hamming_loss hinge_loss jaccard_score log_loss
        matthews_corrcoef precision_score recall_score zero_one_loss""",
    "sklearn.metrics._dist_metrics": " ".join(
        f"{name}Distance{bits}" for name in _DISTANCES.split() for bits in (32, 64)
    ),
    "sklearn.metrics._ranking": "average_precision_score ndcg_score roc_auc_score top_k_accuracy_score",
    "sklearn.metrics._regression": """d2_absolute_error_score d2_pinball_score d2_tweedie_score
        explained_variance_score max_error mean_absolute_error mean_absolute_percentage_error mean_gamma_deviance
        mean_pinball_loss mean_poisson_deviance mean_squared_error mean_squared_log_error mean_tweedie_deviance
        median_absolute_error r2_score root_mean_squared_error root_mean_squared_log_error""",
    "sklearn.metrics._scorer": """_CurveScorer _MultimetricScorer _PassthroughScorer _Scorer
        negative_likelihood_ratio positive_likelihood_ratio""",
    "sklearn.metrics.cluster._supervised": """adjusted_mutual_info_score adjusted_rand_score completeness_score
        fowlkes_mallows_score homogeneity_score mutual_info_score normalized_mutual_info_score rand_score
        v_measure_score""",
    "sklearn.metrics.pairwise": """additive_chi2_kernel chi2_kernel cosine_similarity laplacian_kernel
        linear_kernel polynomial_kernel rbf_kernel sigmoid_kernel""",
    "sklearn.model_selection._split": """_CVIterableWrapper GroupKFold GroupShuffleSplit KFold LeaveOneGroupOut
        LeaveOneOut LeavePGroupsOut LeavePOut PredefinedSplit RepeatedKFold RepeatedStratifiedKFold ShuffleSplit
        StratifiedGroupKFold StratifiedKFold StratifiedShuffleSplit TimeSeriesSplit""",
    "sklearn.neighbors._ball_tree": "BallTree",
    "sklearn.neighbors._kd_tree": "KDTree",
    "sklearn.neural_network._stochastic_optimizers": "AdamOptimizer SGDOptimizer",
    "sklearn.tree._tree": "Tree",
    "sklearn.utils._bunch": "Bunch",
    "sklearn.utils._metadata_requests": "MetadataRequest MethodMetadataRequest",
    "sklearn.utils.validation": "check_array",
    "sksurv.ensemble.survival_loss": "CoxPH IPCWLeastSquaresError",
    "sksurv.functions": "StepFunction",
    "sksurv.linear_model.coxph": "BreslowEstimator",
    "lightgbm.basic": "Booster",
    "xgboost.callback": "EarlyStopping EvaluationMonitor LearningRateScheduler",
    "xgboost.core": "Booster",
}
STORED_TYPES = frozenset(f"{module}.{name}" for module, names in _BY_MODULE.items() for name in names.split())
