"""What every operation stands on: declarations, tables, schemas, threads and errors."""
