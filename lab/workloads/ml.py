"""MLlib estimators."""

from pyspark.ml.classification import (
    LinearSVC,
    LogisticRegression,
    NaiveBayes,
    RandomForestClassifier,
)
from pyspark.ml.clustering import GaussianMixture, KMeans
from pyspark.ml.feature import PCA
from pyspark.ml.recommendation import ALS

from lab.workloads.inputs import WorkloadContext


def run_kmeans(context: WorkloadContext) -> None:
    """Fit k-means to the points of `context`."""
    KMeans(k=10, maxIter=8, seed=1).fit(context.read_table("points"))


def run_gmm(context: WorkloadContext) -> None:
    """Fit a Gaussian mixture to the points of `context`."""
    GaussianMixture(k=3, maxIter=5, seed=1).fit(context.read_table("points"))


def run_logistic(context: WorkloadContext) -> None:
    """Fit a logistic regression to the points of `context`."""
    LogisticRegression(maxIter=12).fit(context.read_table("points"))


def run_svm(context: WorkloadContext) -> None:
    """Fit a linear SVM to the points of `context`."""
    LinearSVC(maxIter=12).fit(context.read_table("points"))


def run_bayes(context: WorkloadContext) -> None:
    """Fit and score naive Bayes on the points of `context`."""
    points = context.read_table("points")
    NaiveBayes().fit(points).transform(points).where("label = prediction").count()


def run_forest(context: WorkloadContext) -> None:
    """Fit a random forest to the points of `context`."""
    RandomForestClassifier(numTrees=10, maxDepth=5, seed=1).fit(context.read_table("points"))


def run_pca(context: WorkloadContext) -> None:
    """Fit PCA to the points of `context`."""
    PCA(k=3, inputCol="features").fit(context.read_table("points"))


def run_als(context: WorkloadContext) -> None:
    """Factorize the ratings of `context`."""
    ALS(rank=8, maxIter=3, numUserBlocks=4, numItemBlocks=4, seed=1).fit(
        context.read_table("ratings")
    )


WORKLOADS = (run_kmeans, run_gmm, run_logistic, run_svm, run_bayes, run_forest, run_pca, run_als)
