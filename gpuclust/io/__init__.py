"""Reading, streaming and writing files. Nothing here knows an estimator."""
