from orchestra._system import system
from orchestra._worker.host import heap


def test_a_heap_figure_that_never_moves_is_no_figure(monkeypatch):
    monkeypatch.setattr(heap, "_is_counted", heap._is_counted.__wrapped__)
    assert (heap.heap_bytes([]) is None) == (system.heap_bytes() is None)
    monkeypatch.setattr(system, "heap_bytes", lambda: 73_728)
    assert heap.heap_bytes([]) is None
