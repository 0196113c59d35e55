import pkgutil
from importlib import import_module
from types import SimpleNamespace

from orchestra import _protocol
from orchestra._preparer import main as preparer
from orchestra._protocol.command import Command, Streaming, handlers
from orchestra._worker import main as worker


def test_every_command_has_a_child_that_answers_it():
    for module in pkgutil.iter_modules(_protocol.__path__):
        import_module(f"{_protocol.__name__}.{module.name}")
    kinds = {*Command.__subclasses__(), *Streaming.__subclasses__()} - {Streaming}
    commands = {kind.__name__ for kind in kinds if kind.__module__.startswith(_protocol.__name__)}
    channel = SimpleNamespace()
    assert commands == set(handlers(*preparer.services(channel), *worker.services(channel)))
