"""Works out each file's labels, fold and source recording from how a dataset is laid out."""
