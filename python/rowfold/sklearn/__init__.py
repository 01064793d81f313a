"""scikit-learn's neighbours and k-means, with every distance and mean exact and rounded once.

    >>> from rowfold.sklearn import KMeans, NearestNeighbors

Each class is a subclass of scikit-learn's, and has its parameters and attributes.
"""

try:
    from sklearn.utils.validation import validate_data as _  # noqa: F401
except ImportError as error:
    raise ImportError(
        'rowfold.sklearn needs scikit-learn 1.6 or later: pip install "rowfold[sklearn]"'
    ) from error

from ._kmeans import KMeans
from ._neighbors import KNeighborsTransformer, NearestNeighbors, RadiusNeighborsTransformer

__all__ = ["KMeans", "KNeighborsTransformer", "NearestNeighbors", "RadiusNeighborsTransformer"]
