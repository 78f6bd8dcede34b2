"""Methods that read importances from a fitted model."""

from featsift.registry import Entry

_METHODS = [
    ("random-forest", "trees:RandomForest", "Impurity decrease in a forest; sees interactions"),
    ("lasso", "lasso:Lasso", "Order of entry into an L1-penalised least-squares fit"),
    ("l1-logistic", "lasso:L1Logistic", "Weights of an L1-penalised logistic regression"),
    ("svm-rfe", "elimination:SvmRfe", "Drop the least weights of a linear SVM, refit, repeat"),
    ("soft-neighbours", "soft_neighbours:SoftNeighbours", "Grow the subset in which neighbours agree"),
    ("kernel-ridge-rfe", "elimination:KernelRidgeRfe", "Drop what least helps a Gaussian kernel model"),
    ("tree-mutual-information", "trees:TreeMutualInformation", "Bits gained in one full tree"),
    ("l1-svm", "sparse_svms:L1Svm", "Weights of an L1-penalised SVM, by linear program"),
    ("fsv", "sparse_svms:Fsv", "An SVM with a concave penalty on the number of weights"),
    ("arom", "sparse_svms:Arom", "Rescale columns by a linear SVM's weights until most vanish"),
    ("grafting", "lasso:Grafting", "Grow a sparse logistic model by steepest gradient"),
    ("kernel-svm-rfe", "elimination:KernelSvmRfe", "Drop what least changes an RBF SVM's margin"),
    ("fspp", "elimination:Fspp", "Drop what least changes an RBF SVM's probabilities"),
    ("mkl", "kernel_learning:Mkl", "Learn a weight for each feature's own kernel"),
    ("hkl", "kernel_learning:Hkl", "Learn a hierarchy of kernels on features and their interactions"),
    ("svm-scaling", "svm_scaling:SvmScaling", "Tune an RBF SVM's scale for each feature"),
    ("ard", "bayes_linear:Ard", "Automatic relevance determination: a prior variance for each weight"),
    ("bayes-nn", "bayes_nn:BayesNn", "The scale of each input of a Bayesian neural network"),
    ("med", "bayes_linear:Med", "Maximum entropy discrimination with a switch on each feature"),
]
EMBEDDED = [Entry(name, f"embedded.{target}", summary) for name, target, summary in _METHODS]
