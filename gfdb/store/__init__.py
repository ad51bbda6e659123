"""Tables on disk: Parquet files, folders of parts, provenance and checks."""
