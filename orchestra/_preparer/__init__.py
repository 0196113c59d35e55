"""The preparer process: model facts, planning, inputs and references."""
