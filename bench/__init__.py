"""rowfold beside its peers. Run with `make bench`, or `python -m bench --help`."""
