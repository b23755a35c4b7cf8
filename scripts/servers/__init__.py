"""Start HDFS, YARN, MinIO and browsers for the tests and the benchmark, and connect to them from Python."""
