"""The models that can be asked for by name. Listing them imports none."""

from typing import Any

from featsift.registry import Entry, Registry

MODELS: Registry[Any] = Registry(
    "model",
    __package__,
    [
        Entry("knn", "models:knn", "5 nearest neighbours; sees interactions. The default."),
        Entry("linear", "models:linear", "Least squares; for classes, logistic regression."),
        Entry("ridge", "models:ridge", "Least squares with an L2 penalty, for classes or a quantity."),
        Entry("logistic", "models:logistic", "Logistic regression with an L2 penalty; classes only."),
        Entry("lda", "models:lda", "Linear discriminant analysis; classes only."),
        Entry("naive-bayes", "models:naive_bayes", "Gaussian naive Bayes; classes only."),
        Entry("svm", "models:svm", "Support vector machine with a Gaussian kernel."),
        Entry("forest", "models:forest", "Random forest of 100 trees."),
        Entry("boosting", "models:boosting", "Histogram gradient boosting; try it with racing."),
        Entry("pls", "models:pls", "Partial least squares, components tuned in each fold; a quantity only."),
    ],
)

# The models that can do one task only.
ONLY_TASK = {"logistic": "classes", "lda": "classes", "naive-bayes": "classes", "pls": "regression"}
