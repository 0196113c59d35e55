"""Taking an `onnxruntime_perf_test` command line. Its flags name vendors, so this package does too."""
