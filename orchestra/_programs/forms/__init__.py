"""The forms in which exporters write a decoder. Each is a function that finds its stages, or gives None."""

from __future__ import annotations

from orchestra._programs.forms.embedded import embedded
from orchestra._programs.forms.layout import Export, Layout
from orchestra._programs.forms.pipeline import pipeline
from orchestra._programs.forms.plain import plain


def find_layout(export: Export) -> Layout:
    for form in (pipeline, embedded):
        if layout := form(export):
            return layout
    return plain(export)
