"""Findings: inputs and data."""

# ruff: noqa: E501

from orchestra._base.catalogue.row import Row

TITLE = "Inputs and data"

# fmt: off
ROWS = (
    Row("assumed_input", "none", "Orchestra chose a size or a value.", "Set dims, inputs or data to choose another."),
    Row("branch", "none", "Which branches of the graph the inputs run.", "Set the input that chooses."),
    Row("dims_not_fixed", "none", "A .ort model's dimensions stay free in the session."),
    Row("test_data_beside", "none", "Test data lies beside the model, and is not used.", "Name it with data."),
    Row("unknown_input", "refused", "The model has no such input.", "Use one of those listed."),
    Row("unknown_dimension", "refused", "The model has no such dimension.", "Use one of those listed."),
    Row("input_unsupported", "refused", "An input is of a kind that cannot be fed."),
    Row("bad_shape", "refused", "A shape does not fit the input.", "Give one that the model declares."),
    Row("shape_conflict", "refused", "Two settings give a dimension different sizes.", "Make them agree."),
    Row("shapes_out_of_step", "refused", "Lists of shapes that go in step differ in length.", "Make them as long as each other."),
    Row("shape_outside_options", "refused", "A shape is outside what the provider's options allow.", "Change the shape or the options."),
    Row("dimension_too_large", "refused", "A size is past the model's limit.", "Lower it."),
    Row("sizes_disagree", "none", "Sizes that you set break a relation in the graph. The reference then tries them.", "Make them agree."),
    Row("index_out_of_range", "none", "Values that you set reach past a table. The reference then tries them.", "Narrow them."),
    Row("empty_inputs", "inconclusive", "Every input is empty, so there may be no work to time or check.", "Give sizes above 0."),
    Row("guess_rejected", "refused", "The reference rejects the guessed inputs.", "Set dims, inputs or data."),
    Row("samples_unused", "none", "verify.samples adds nothing, since no input is random.", "Remove it."),
    Row("too_many_feeds", "refused", "There are more sets of inputs than the limit.", "Use fewer."),
    Row("too_large", "refused", "The buffers would not fit in memory.", "Use fewer lanes or smaller inputs."),
    Row("inputs_too_large", "refused", "The inputs would not fit in memory.", "Use fewer or smaller ones."),
    Row("data_missing", "refused", "The data does not exist.", "Check its path."),
    Row("data_unreadable", "refused", "A data file is damaged, or cannot be read.", "Save it again."),
    Row("data_empty", "refused", "The folder holds no data.", "Check its path."),
    Row("data_format", "refused", "A data file is in no format that Orchestra reads.", "Save it as .npy or .npz."),
    Row("data_pickled", "refused", "The data holds pickled objects, which are never loaded.", "Save plain arrays."),
    Row("data_names", "refused", "The data's names do not match the model's.", "Name each array after its input or output."),
    Row("data_type", "refused", "The data's type does not fit the input.", "Convert it."),
    Row("data_shape", "refused", "A raw file's size does not settle or fit the shape.", "Give the shape."),
    Row("data_too_large", "refused", "A data file is past a stated limit.", "Use less, or a binary format."),
    Row("data_unused", "refused", "Part of the data would be passed over.", "Name only what is to be used."),
    Row("data_incomplete", "inconclusive", "A data set lacks an input, so its recorded outputs were not checked.", "Add the input."),
    Row("stale_name", "none", "A tensor file was matched by its number, not by the name in it."),
    Row("no_test_data", "refused", "A model has no test data beside it, and was not run.", "Add a test_data_set_N folder.", as_warning="inconclusive"),
    Row("could_generate", "none", "The model is a decoder, and a request is one step.", "Set generate = true."),
    Row("could_stream", "none", "The model carries state, and a request is one step.", "Set stream = true."),
    Row("no_tokens", "refused", "No input takes token ids.", "Use a decoder's export."),
    Row("no_logits", "refused", "No output is clearly the logits.", "Use a decoder's export."),
    Row("no_cache", "refused", "The decoder has no cache.", "Use the export with past keys and values."),
    Row("no_state", "refused", "No output feeds an input.", "Name the pairs in stream.state."),
    Row("state_unpaired", "refused", "A carried input has no output that fits it.", "Name the pair."),
    Row("state_kept", "refused", "The provider keeps a cache that Orchestra cannot bind or reset.", "Turn that option off."),
    Row("input_unknown", "refused", "generate does not know what to feed an input.", "Give its value in inputs."),
    Row("size_unknown", "refused", "Nothing gives the size of a cache's axis.", "Set it in dims."),
    Row("shape_unfit", "refused", "A step's shape does not fit the model.", "Use an export with free lengths."),
    Row("cache_unsupported", "refused", "The cache has a form that generate cannot drive.", "Use another export."),
    Row("prefill_unfit", "refused", "The prefill model lacks an output that the decoder needs.", "Use the two from one export."),
    Row("encoder_unfit", "refused", "The encoder does not fit the decoder.", "Use the two from one export."),
    Row("encoder_unused", "refused", "The decoder takes nothing from an encoder.", "Remove the encoder."),
    Row("bad_prompt", "refused", "The prompt gives no valid tokens.", "Give another."),
    Row("context_exceeded", "refused", "The prompt and the new tokens exceed the model's context.", "Shorten one."),
    Row("bad_chunk", "refused", "The data cannot be cut into these chunks.", "Change stream.chunk or stream.overlap."),
    Row("too_many_steps", "refused", "The data has fewer chunks than stream.steps.", "Lower it."),
)
# fmt: on
