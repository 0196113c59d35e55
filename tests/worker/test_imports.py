import sys

import grimp


def test_the_worker_needs_only_what_a_vendors_interpreter_has_or_is_lent():
    graph = grimp.build_graph(
        "orchestra", include_external_packages=True, exclude_type_checking_imports=True, cache_dir=None
    )
    reached = graph.find_upstream_modules("orchestra._worker", as_package=True)
    packages = {module.partition(".")[0] for module in reached} - sys.stdlib_module_names
    assert packages == {"numpy", "onnxruntime", "orchestra", "pluggy"}
