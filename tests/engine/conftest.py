import pytest


@pytest.fixture
def run_together(project):
    """Run several sessions, each a graph and its keys, in one command: starting it is most of the cost."""

    def run(sessions, *, run=None, flags=(), **defaults):
        tables = {
            name: {"model": project.model(graph, f"{name}.onnx", opset=18), **keys}
            for name, (graph, keys) in sessions.items()
        }
        config = project.config(run=run or {"requests": 20}, defaults=defaults, sessions=tables)
        return project.orchestra("run", config, "--json", *flags)

    return run
