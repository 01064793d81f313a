"""How well `rowfold.testing` tells right results from faulty kernels."""
